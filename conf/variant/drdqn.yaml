# @package _global_
defaults:
  - override /network: recurrent
  - override /algo: double_dqn
