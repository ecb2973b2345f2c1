# @package _global_
defaults:
  - override /network: dueling
  - override /buffer: per
  - override /exploration: noisy
  - override /algo: c51

algo:
  double: true
buffer:
  n_step: 3
