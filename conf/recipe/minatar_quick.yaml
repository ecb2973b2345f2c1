# For many short runs: the paper's network, with an eighth of its replay per step in larger batches.
defaults:
  - minatar
  - _self_

deep_q:
  steps: 500_000
  num_envs: 32
  algo:
    optimizer: adam
    # This and the target period were chosen for plain DQN, on Asterix and Space Invaders.
    lr: 1.0e-3
    final_lr_fraction: 0.0  # At a constant rate, the last greedy policy is a matter of luck.
    optimizer_eps: 1.0e-5
    loss: mse
    batch_size: 128
    steps_per_update: 32
    target_sync_steps: 1500
    v_max: 20
  exploration:
    decay_steps: 25_000

# A quarter of the paper's envs, with minibatches of the same size, so that targets are fresher.
parallel_q:
  steps: 1_000_000
  num_envs: 32
  algo:
    lr: 2.0e-3  # chosen on Asterix and Seaquest
    minibatches: 8
  exploration:
    end: 0.1
