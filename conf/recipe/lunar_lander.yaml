defaults:
  - general
  - _self_

deep_q:
  steps: 400_000
  algo:
    max_grad_norm: 10
    v_min: -300
    v_max: 300
policy_gradient:
  steps: 2_000_000
  algo:
    reward_scale: 0.05
