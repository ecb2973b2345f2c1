# Starting values for an env that has no recipe of its own. The other defaults build on these.
# Sections apply in this order: `all`, the algo's family, its kind, then `kind/env`.
deep_q:
  steps: 200_000
  num_envs: 8
  algo:
    lr: 1.0e-3
    final_lr_fraction: 0.0
    # Huber or clipping would discount the rare, large errors at terminations, and inflate values.
    loss: mse
    batch_size: 128
    steps_per_update: 8
    learning_starts: 1000
    target_sync_steps: 256
    v_min: -100
    v_max: 100
  buffer:
    capacity: 200_000
  exploration:
    decay_fraction: 0.2

policy_gradient:
  steps: 400_000
  num_envs: 16
  algo:
    lr: 2.0e-3
    final_lr_fraction: 0.0
    max_grad_norm: 0.5
    rollout_steps: 16
    gae_lambda: 0.95
reinforce:
  algo:
    episodes_per_update: 4

planning:
  eval:
    episodes: 1000
tabular:
  episodes: 20_000
  eval:
    episodes: 1000
    periodic_episodes: 100

qr_dqn:
  algo:
    quantiles: 16
iqn:
  algo:
    quantiles: 8
parallel_q:
  steps: 400_000
  num_envs: 16
  algo:
    lr: 1.0e-3
    final_lr_fraction: 0.0
    max_grad_norm: 10
    rollout_steps: 32
    minibatches: 4
    epochs: 4
    q_lambda: 0.9
  exploration:
    decay_fraction: 0.2
