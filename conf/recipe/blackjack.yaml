# One hand says little, so steps are small and evaluation is long.
defaults:
  - small_task
  - _self_

all:
  env:
    max_episode_steps: 100
  algo:
    gamma: 1.0

tabular:
  episodes: 200_000
  algo:
    lr: 0.1
    final_lr: 0.002
    lr_schedule: exponential
  eval:
    episodes: 20_000
deep_q:
  steps: 100_000
  algo:
    v_min: -1
    v_max: 1
  eval:
    episodes: 20_000
policy_gradient:
  eval:
    episodes: 20_000
