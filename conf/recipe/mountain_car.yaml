# Tuned on seeds 100 and up.
defaults:
  - small_task
  - _self_

deep_q:
  steps: 160_000
  algo:
    lr: 3.0e-3
    max_grad_norm: 10
    batch_size: 64
    # Random actions reach the flag only when they are held.
    learning_starts: 20_000
    warm_up_hold_steps: 30
    target_sync_steps: 200
    v_min: -100
    v_max: 0
  exploration:
    sigma: 0.1
policy_gradient:
  algo:
    reward_scale: 0.1
