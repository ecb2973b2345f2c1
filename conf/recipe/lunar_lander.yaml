defaults:
  - general
  - _self_

all:
  network:
    # The entries are of this size already, and their bounds are up to ten times wider.
    input_scale: [1, 1, 1, 1, 1, 1, 1, 1]

deep_q:
  steps: 300_000
  algo:
    steps_per_update: 4
    max_grad_norm: 10
    v_min: -300
    v_max: 300
  buffer:
    capacity: 100_000
policy_gradient:
  steps: 2_000_000
  algo:
    reward_scale: 0.05
