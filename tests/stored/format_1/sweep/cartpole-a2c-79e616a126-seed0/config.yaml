seed: 0
steps: 128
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
  name: a2c
  kind: a2c
  gamma: 0.99
  lr: 0.002
  final_lr_fraction: 0.0
  optimizer: adam
  optimizer_eps: 1.0e-08
  max_grad_norm: 0.5
  clip_rewards: false
  entropy_weight: 0.01
  value_weight: 0.5
  reward_scale: 0.1
  rollout_steps: 4
  gae_lambda: 0.95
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
