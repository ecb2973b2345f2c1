seed: 0
steps: null
episodes: 400
num_envs: 1
device: auto
precision: auto
capture: true
env:
  name: blackjack
  kind: gym
  max_episode_steps: 100
  id: Blackjack-v1
  kwargs: {}
algo:
  name: monte_carlo
  kind: monte_carlo
  gamma: 1.0
  visits: first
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
recipe: blackjack
variant: null
experiment: null
