# @package _global_
defaults:
  - override /env: frozen_lake_4x4
  - override /network: table
  - override /buffer: none

algo:
  kind: sarsa
