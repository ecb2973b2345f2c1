# Tuned on seeds 100 and up.
defaults:
  - general
  - _self_

deep_q:
  steps: 160_000
  algo:
    lr: 2.0e-3
    batch_size: 64
    target_sync_steps: 500
    v_min: -100
    v_max: 0
  exploration:
    # The goal is found by swinging steadily, which strong noise breaks up.
    sigma: 0.1
policy_gradient:
  algo:
    reward_scale: 0.1
