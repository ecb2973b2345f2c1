# @package _global_
defaults:
  - override /bootstrap: munchausen
  - override /algo: dqn
