# @package _global_
defaults:
  - override /recipe: general

env:
  kind: gym
  id: my_lab.corridor:Corridor-v0
  kwargs:
    length: 8
