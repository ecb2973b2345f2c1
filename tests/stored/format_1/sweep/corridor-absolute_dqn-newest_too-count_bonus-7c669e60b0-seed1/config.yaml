seed: 1
steps: 240
episodes: null
num_envs: 2
device: auto
precision: auto
capture: true
env:
  name: corridor
  kind: gym
  max_episode_steps: null
  id: my_lab.corridor:Corridor-v0
  kwargs:
    length: 8
algo:
  name: absolute_dqn
  kind: my_lab.parts:AbsoluteDQN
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
network:
  name: plain
  kind: feed_forward
  hidden:
  - 6
  - 6
  dueling: false
  frame_stack: null
  input_scale: null
  conv_init: fan_in
buffer:
  name: newest_too
  kind: my_lab.parts:NewestTooOption
  n_step: 1
  capacity: 100
exploration:
  name: count_bonus
  kind: my_lab.parts:CountBonusOption
  bonus: 10.0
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
