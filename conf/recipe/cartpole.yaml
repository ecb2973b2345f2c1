# Tuned on seeds 100 and up.
defaults:
  - general
  - _self_

all:
  network:
    # The pole's angle spans a tenth of the cart's range, and matters more.
    input_scale: [1.2, 1.0, 0.1, 1.0]

deep_q:
  steps: 100_000
  algo:
    lr: 2.5e-3
    v_min: 0
    v_max: 100
  exploration:
    # With less, replay holds too few falls, and some seeds forget why they balance.
    end: 0.2
policy_gradient:
  algo:
    reward_scale: 0.1
reinforce:
  algo:
    lr: 4.0e-3
