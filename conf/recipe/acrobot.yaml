# Tuned on seeds 100 and up.
defaults:
  - small_task
  - _self_

all:
  network:
    input_scale: [1, 1, 1, 1, 3, 6]

deep_q:
  steps: 160_000
  algo:
    lr: 2.0e-3
    max_grad_norm: 10
    batch_size: 64
    v_min: -100
    v_max: 0
  exploration:
    # The goal is found by swinging steadily, which strong noise breaks up.
    sigma: 0.1
policy_gradient:
  algo:
    reward_scale: 0.1
