# @package _global_
defaults:
  - override /buffer: per
  - override /algo: dqn
