# A run is a recipe, overlaid by these groups in this order, then by the command line.
# Fields that nothing here sets take the defaults in docs/config.md.
defaults:
  - recipe: general
  - env: cartpole
  - network: plain
  - buffer: uniform
  - exploration: epsilon_greedy
  - bootstrap: max
  - penalty: none
  - target_update: blend
  - hook: none
  - metric: none
  - algo: dqn
  - _self_
  - tune: null
  - variant: null
  - experiment: null
