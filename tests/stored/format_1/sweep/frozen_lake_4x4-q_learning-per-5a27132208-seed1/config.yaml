seed: 1
steps: null
episodes: 800
num_envs: 1
device: auto
precision: auto
capture: true
env:
  name: frozen_lake_4x4
  kind: frozen_lake
  max_episode_steps: 500
  map:
  - SFFF
  - FHFH
  - FFFH
  - HFFG
  slippery: true
algo:
  name: q_learning
  kind: q_learning
  gamma: 0.99
  lr: 0.7
  final_lr: 0.01
  lr_schedule: linear
  batch_size: 4
network:
  name: table
  kind: table
buffer:
  name: per
  kind: per
  n_step: 1
  capacity: 50
  alpha: 0.6
  eps: 1.0e-06
  beta: 0.4
  beta_steps: null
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
recipe: frozen_lake_4x4
variant: null
experiment: null
