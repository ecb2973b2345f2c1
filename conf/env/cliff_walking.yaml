# @package _global_
defaults:
  - override /recipe: cliff_walking

env:
  kind: gym
  id: CliffWalking-v1
