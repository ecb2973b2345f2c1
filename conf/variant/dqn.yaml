# @package _global_
defaults:
  - override /algo: dqn
