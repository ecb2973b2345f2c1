# @package _global_
defaults:
  - override /buffer: none

algo:
  kind: pqn
network:
  # It stands in for the target network.
  layer_norm: true
