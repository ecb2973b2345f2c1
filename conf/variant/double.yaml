# @package _global_
defaults:
  - override /algo: double_dqn
