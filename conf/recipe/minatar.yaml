# The DQN of Young and Tian (2019). It departs from theirs in the number of envs, which changes
# no ratio, and in where RMSProp's epsilon goes.
all:
  network:
    torso: minatar
    hidden: [128]
  eval:
    # A purely greedy submarine can idle at the surface for ever.
    epsilon: 0.001

deep_q:
  steps: 5_000_000
  num_envs: 8
  algo:
    optimizer: rmsprop
    lr: 2.5e-4
    optimizer_eps: 1.0e-4  # 0.01 squared, since ours is inside the root
    loss: huber
    batch_size: 32
    steps_per_update: 1
    learning_starts: 5000
    target_sync_steps: 1000
    v_min: 0
    v_max: 100
  buffer:
    capacity: 100_000
  exploration:
    end: 0.1
    decay_steps: 100_000

policy_gradient:
  steps: 5_000_000
  num_envs: 16
  algo:
    lr: 1.0e-3
    max_grad_norm: 0.5
    rollout_steps: 16
    gae_lambda: 0.95
reinforce:
  algo:
    episodes_per_update: 4
