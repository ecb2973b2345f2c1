# García Castro (2025): FrozenLake for the tabular methods, and Space Invaders for DQN.
planning:
  env:
    max_episode_steps: 500  # The thesis has no limit here; this is its Q-learning's.
  algo:
    gamma: 1.0
  eval:
    episodes: 1000
tabular:
  eval:
    episodes: 1000
q_learning:
  episodes: 10_000
  env:
    max_episode_steps: 500
q_learning/frozen_lake_8x8:
  episodes: 200_000
monte_carlo:
  episodes: 350_000
  env:
    max_episode_steps: 1000
  algo:
    gamma: 1.0
monte_carlo/frozen_lake_8x8:
  episodes: 2_000_000

# The text leaves the envs, update rate, loss and start open: they follow the author's scripts.
deep_q:
  steps: 12_000_000
  num_envs: 256
  algo:
    lr: 2.5e-4
    loss: mse
    batch_size: 256
    steps_per_update: 256
    learning_starts: 200_000
    target_sync_steps: 1000
  buffer:
    capacity: 400_000
    beta_steps: 1_000_000
  exploration:
    schedule: exponential
    end: 0.01
  eval:
    epsilon: 0.001
