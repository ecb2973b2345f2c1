# @package _global_
defaults:
  - override /exploration: noisy
  - override /algo: dqn
