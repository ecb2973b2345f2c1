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

# Their losses are far larger than DQN's, so they take Adam, as in Obando-Ceron and Castro (2021).
qr_dqn:
  algo:
    optimizer: adam
    lr: 5.0e-4
    optimizer_eps: 3.125e-4
    quantiles: 16
iqn:
  algo:
    optimizer: adam
    lr: 5.0e-4
    optimizer_eps: 3.125e-4
    quantiles: 8

# As in Gallici et al. (2025), but with Adam.
parallel_q:
  steps: 10_000_000
  num_envs: 128
  algo:
    lr: 5.0e-4
    final_lr_fraction: 0.0
    max_grad_norm: 10
    rollout_steps: 32
    minibatches: 32
    epochs: 2
    q_lambda: 0.65
  exploration:
    decay_fraction: 0.1
