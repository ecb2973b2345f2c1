seed: 1
steps: null
episodes: 16
num_envs: 1
device: auto
precision: auto
capture: true
env:
  name: taxi
  kind: gym
  max_episode_steps: 40
  id: Taxi-v4
  kwargs: {}
algo:
  name: q_learning
  kind: q_learning
  gamma: 0.99
  lr: 0.7
  final_lr: 0.1
  lr_schedule: linear
  batch_size: 4
network:
  name: table
  kind: table
buffer:
  name: none
  kind: none
  n_step: 1
exploration:
  name: epsilon_greedy
  kind: epsilon_greedy
  schedule: linear
  decay_steps: null
  decay_fraction: 1.0
  start: 1.0
  end: 0.05
eval:
  episodes: 2
  every_steps: 0
  periodic_episodes: 100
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
recipe: taxi
variant: null
experiment: null
