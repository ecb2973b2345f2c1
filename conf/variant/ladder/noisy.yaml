# @package _global_
defaults:
  - override /network: dueling
  - override /buffer: per
  - override /exploration: noisy
  - override /algo: double_dqn
