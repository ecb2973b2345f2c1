seed: 0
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
  name: c51
  kind: c51
  gamma: 0.99
  lr: 0.0025
  final_lr_fraction: 0.0
  optimizer: adam
  optimizer_eps: 1.0e-08
  max_grad_norm: null
  clip_rewards: false
  double: true
  batch_size: 8
  steps_per_update: 10
  learning_starts: 40
  warm_up_hold_steps: 0
  target_sync_steps: 70
  atoms: 5
  v_min: 0.0
  v_max: 100.0
network:
  name: dueling
  kind: feed_forward
  hidden:
  - 6
  - 6
  dueling: true
  frame_stack: null
  input_scale:
  - 0.5
  - 0.5
  - 0.05
  - 0.5
  conv_init: fan_in
buffer:
  name: per
  kind: per
  n_step: 3
  capacity: 100
  alpha: 0.6
  eps: 1.0e-06
  beta: 0.4
  beta_steps: null
exploration:
  name: noisy
  kind: noisy
  sigma: 0.5
  noise_in_eval: false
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
variant: rainbow
experiment: null
