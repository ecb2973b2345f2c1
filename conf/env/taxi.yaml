# @package _global_
defaults:
  - override /recipe: taxi

env:
  kind: gym
  id: Taxi-v4
