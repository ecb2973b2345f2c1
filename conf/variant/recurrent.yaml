# @package _global_
defaults:
  - override /network: recurrent
  - override /algo: dqn
