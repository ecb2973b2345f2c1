seed: 1
steps: 400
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
  name: reinforce
  kind: reinforce
  gamma: 0.995
  lr: 0.002
  final_lr_fraction: 0.0
  optimizer: adam
  optimizer_eps: 1.0e-08
  max_grad_norm: 0.5
  clip_rewards: false
  entropy_weight: 0.0
  value_weight: 0.5
  reward_scale: 0.02
  baseline: true
  episodes_per_update: 2
  chunk_steps: 512
network:
  name: plain
  kind: feed_forward
  hidden:
  - 6
  dueling: false
  frame_stack: null
  input_scale:
  - 0.5
  - 0.5
  - 0.05
  - 0.5
  conv_init: fan_in
buffer:
  name: none
  kind: none
  n_step: 1
exploration:
  name: none
  kind: none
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
