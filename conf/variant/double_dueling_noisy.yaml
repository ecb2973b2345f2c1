# @package _global_
# The three of Rainbow's components that did best alone in `experiment=minatar_ablation`.
defaults:
  - override /network: dueling
  - override /exploration: noisy
  - override /algo: double_dqn
