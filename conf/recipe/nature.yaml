# Mnih et al. (2015). The sizes that the paper counts in updates are given here in agent steps.
deep_q:
  steps: 50_000_000
  num_envs: 1
  env:
    sticky_actions: 0.0
    terminal_on_life_loss: true
    noop_max: 30
  algo:
    optimizer: rmsprop
    lr: 2.5e-4
    optimizer_eps: 9.765625e-6  # 0.01 / 32^2, since the loss here is a mean
    loss: huber
    clip_rewards: true
    batch_size: 32
    steps_per_update: 4
    learning_starts: 50_000
    target_sync_steps: 10_000
  buffer:
    capacity: 1_000_000
  exploration:
    end: 0.1
    decay_steps: 1_000_000
  eval:
    epsilon: 0.05
