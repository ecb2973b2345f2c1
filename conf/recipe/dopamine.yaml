# Dopamine's DQN with Adam and MSE (Castro et al. 2018).
deep_q:
  steps: 50_000_000
  num_envs: 1
  algo:
    lr: 6.25e-5
    optimizer_eps: 1.5e-4
    loss: mse
    clip_rewards: true
    batch_size: 32
    steps_per_update: 4
    learning_starts: 20_000
    target_sync_steps: 8000
  buffer:
    capacity: 1_000_000
  exploration:
    end: 0.01
    decay_steps: 250_000
  eval:
    epsilon: 0.001
