seed: 1
steps: 240
episodes: null
num_envs: 2
device: auto
precision: auto
capture: true
env:
  name: cartpole
  kind: classic
  max_episode_steps: null
  id: CartPole-v1
algo:
  name: dqn
  kind: dqn
  gamma: 0.99
  lr: 0.0025
  final_lr_fraction: 0.0
  optimizer: rmsprop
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
  - 6
  - 6
  dueling: false
  frame_stack: 2
  input_scale:
  - 0.5
  - 0.5
  - 0.05
  - 0.5
  conv_init: fan_in
buffer:
  name: uniform
  kind: uniform
  n_step: 1
  capacity: 100
exploration:
  name: boltzmann
  kind: boltzmann
  schedule: linear
  decay_steps: null
  decay_fraction: 0.2
  start_temperature: 1.0
  end_temperature: 0.01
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
recipe: cartpole
variant: null
experiment: null
