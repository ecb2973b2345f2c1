# Tuned on seeds 100 and up.
defaults:
  - general
  - _self_

deep_q:
  steps: 100_000
  algo:
    lr: 2.5e-3
    v_min: 0
    v_max: 100
policy_gradient:
  algo:
    reward_scale: 0.1
