# @package _global_
defaults:
  - override /network: dueling
  - override /buffer: per
  - override /algo: double_dqn
