seed: 1
steps: 120
episodes: null
num_envs: 2
device: auto
precision: fp32
capture: true
env:
  name: gym
  kind: gym
  max_episode_steps: 20
  id: Taxi-v4
  kwargs: {}
algo:
  name: dqn
  kind: dqn
  gamma: 0.99
  lr: 0.001
  final_lr_fraction: 0.0
  optimizer: adam
  optimizer_eps: 1.0e-08
  max_grad_norm: null
  clip_rewards: false
  double: false
  batch_size: 8
  steps_per_update: 10
  learning_starts: 40
  warm_up_hold_steps: 0
  target_sync_steps: 70
  loss: mse
network:
  name: plain
  kind: feed_forward
  hidden:
  - 4
  dueling: false
  frame_stack: null
  input_scale: null
  conv_init: fan_in
buffer:
  name: uniform
  kind: uniform
  n_step: 1
  capacity: 100
exploration:
  name: epsilon_greedy
  kind: epsilon_greedy
  schedule: linear
  decay_steps: null
  decay_fraction: 0.2
  start: 1.0
  end: 0.05
eval:
  episodes: 2
  every_steps: 0
  periodic_episodes: 10
  epsilon: 0.0
  video: false
log:
  rows: 4
checkpoint:
  every_seconds: 600.0
wandb:
  mode: disabled
  project: rl-sweeps
  entity: null
sweep: sweep
recipe: general
variant: null
experiment: null
