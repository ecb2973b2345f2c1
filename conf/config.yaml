# A run is a recipe, overlaid by these groups in this order, then by the command line.
# Fields that nothing here sets take the defaults in docs/config.md.
defaults:
  - recipe: general
  - env: cartpole
  - network: plain
  - buffer: uniform
  - exploration: epsilon_greedy
  - algo: dqn
  - _self_
  - variant: null
  - experiment: null
  - override hydra/launcher: local

seed: 0
device: auto
output_dir: outputs
