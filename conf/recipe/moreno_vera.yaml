# Moreno-Vera (2019). Where the slides are silent, this follows the Nature DQN and the first DRQN.
deep_q:
  steps: 10_000_000
  num_envs: 1
  algo:
    optimizer: rmsprop
    lr: 2.5e-4
    optimizer_eps: 9.765625e-6
    loss: huber
    clip_rewards: true
    batch_size: 32
    steps_per_update: 4
    learning_starts: 50_000
    target_sync_steps: 40_000
  network:
    head_hidden: [128]
    sequences: 32
    sequence_length: 10
  buffer:
    capacity: 900_000
  exploration:
    end: 0.1
    decay_steps: 850_000
  eval:
    epsilon: 0.05
