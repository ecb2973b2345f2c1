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
  - variant: null
  - experiment: null
  - override hydra/launcher: local
  # Hydra would load these for every configuration of a sweep, and none is used.
  - override hydra/help: null
  - override hydra/hydra_help: null
  - override hydra/hydra_logging: null
  - override hydra/job_logging: null
  - override hydra/output: null
  - override hydra/env: null

seed: 0
device: auto
output_dir: outputs
