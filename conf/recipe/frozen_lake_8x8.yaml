# The tabular settings are García Castro's (2025).
defaults:
  - frozen_lake_4x4
  - _self_

tabular:
  episodes: 200_000
monte_carlo:
  episodes: 2_000_000
deep_q:
  steps: 500_000
policy_gradient:
  steps: 2_000_000
