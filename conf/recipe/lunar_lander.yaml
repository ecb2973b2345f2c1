# DQN needs nothing but `general`. The other learners have to be told the size of the returns.
defaults:
  - general
  - _self_

c51:
  algo:
    v_min: -300
    v_max: 300
policy_gradient:
  steps: 2_000_000
  algo:
    reward_scale: 0.05
