# @package _global_
defaults:
  - override /recipe: lunar_lander

env:
  kind: gym
  id: LunarLander-v3
