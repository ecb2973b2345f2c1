# @package _global_
defaults:
  - override /algo: dqn

buffer:
  n_step: 3
