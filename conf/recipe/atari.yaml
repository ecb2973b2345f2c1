# The default for every ALE game: half of Dopamine's replay per step, at a higher learning rate.
all:
  algo:
    clip_rewards: true
  eval:
    # A purely greedy agent can idle until the time limit.
    epsilon: 0.001

deep_q:
  steps: 10_000_000
  num_envs: 16
  algo:
    lr: 4.0e-4
    optimizer_eps: 1.5e-4
    loss: mse
    max_grad_norm: 10
    batch_size: 64
    # From 8 to 32, Pong's score per hour hardly changes, and Space Invaders leans to the high end.
    steps_per_update: 16
    learning_starts: 10_000
    target_sync_steps: 2000
  network:
    # From `fan_in`, Pong has not begun to learn by 150,000 steps. `contrast` slows Space Invaders.
    conv_init: foreground
  buffer:
    capacity: 1_000_000
  exploration:
    end: 0.01
    decay_steps: 100_000
    start_temperature: 0.1
    end_temperature: 0.002

policy_gradient:
  steps: 10_000_000
  num_envs: 16
  algo:
    lr: 5.0e-4
    optimizer_eps: 1.0e-5
    max_grad_norm: 0.5
    value_weight: 0.25
reinforce:
  algo:
    episodes_per_update: 4

# As in Gallici et al. (2025), but with Adam.
parallel_q:
  steps: 10_000_000
  num_envs: 128
  algo:
    lr: 2.5e-4
    max_grad_norm: 10
    rollout_steps: 32
    minibatches: 32
    epochs: 2
    q_lambda: 0.65
  exploration:
    end: 0.001
    decay_fraction: 0.1
    start_temperature: 0.1
    end_temperature: 0.002
