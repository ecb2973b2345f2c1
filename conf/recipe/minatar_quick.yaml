# For many short runs: the paper's network, with an eighth of its replay per step in larger batches.
defaults:
  - minatar
  - _self_

deep_q:
  steps: 250_000
  num_envs: 32
  algo:
    optimizer: adam
    lr: 2.0e-3
    optimizer_eps: 1.0e-5
    loss: mse
    batch_size: 128
    steps_per_update: 32
    target_sync_steps: 1000
    v_max: 20
  exploration:
    decay_steps: 25_000
