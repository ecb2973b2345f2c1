# @package _global_
defaults:
  - override /buffer: none
  - override /exploration: none

algo:
  kind: reinforce
