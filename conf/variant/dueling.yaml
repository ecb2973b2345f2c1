# @package _global_
defaults:
  - override /network: dueling
  - override /algo: dqn
