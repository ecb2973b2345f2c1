# A random taxi takes thousands of steps to earn its first fare.
defaults:
  - small_task
  - _self_

tabular:
  episodes: 50_000
  algo:
    final_lr: 0.1
monte_carlo:
  episodes: 500_000
  algo:
    gamma: 0.95
  exploration:
    # An average never forgets, so returns from wholly random driving would spoil it for good.
    start: 0.5
    end: 0.3
deep_q:
  steps: 400_000
  algo:
    v_min: -100
    v_max: 20
policy_gradient:
  steps: 2_000_000
  algo:
    reward_scale: 0.05
