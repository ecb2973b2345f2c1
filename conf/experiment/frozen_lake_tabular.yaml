# @package _global_
# García Castro (2025): three methods on two slippery lakes, with the published settings.
# Departures: ten seeds in place of one, and Monte Carlo really updates on the first visit.
defaults:
  - override /recipe: garcia_castro

hydra:
  sweeper:
    params:
      env: frozen_lake_4x4,frozen_lake_8x8
      algo: value_iteration,monte_carlo,q_learning
      seed: range(10)
