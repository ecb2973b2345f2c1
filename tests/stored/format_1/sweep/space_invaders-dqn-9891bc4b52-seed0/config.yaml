seed: 0
steps: 120
episodes: null
num_envs: 2
device: auto
precision: fp32
capture: true
env:
  name: space_invaders
  kind: atari
  max_episode_steps: 20
  game: space_invaders
  sticky_actions: 0.25
  terminal_on_life_loss: false
  noop_max: 30
  full_action_space: false
  flicker: 0.0
  reseed_steps: 30000
algo:
  name: dqn
  kind: dqn
  gamma: 0.99
  lr: 0.0004
  final_lr_fraction: 1.0
  optimizer: adam
  optimizer_eps: 0.00015
  max_grad_norm: 10.0
  clip_rewards: true
  double: false
  batch_size: 8
  steps_per_update: 10
  learning_starts: 40
  warm_up_hold_steps: 0
  target_sync_steps: 70
  loss: mse
network:
  name: plain
  kind: stored_lab:TinyScreenTorso
  hidden:
  - 4
  dueling: false
  frame_stack: null
  input_scale: null
  conv_init: contrast
buffer:
  name: uniform
  kind: uniform
  n_step: 1
  capacity: 100
exploration:
  name: epsilon_greedy
  kind: epsilon_greedy
  schedule: linear
  decay_steps: 100000
  decay_fraction: 1.0
  start: 1.0
  end: 0.01
eval:
  episodes: 2
  every_steps: 0
  periodic_episodes: 10
  epsilon: 0.001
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
recipe: atari
variant: null
experiment: null
