# Tuned on seeds 100 and up.
defaults:
  - general
  - _self_

deep_q:
  algo:
    v_min: -100
    v_max: 0
policy_gradient:
  algo:
    reward_scale: 0.1
