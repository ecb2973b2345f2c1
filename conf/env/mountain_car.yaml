# @package _global_
defaults:
  - override /recipe: mountain_car

env:
  kind: classic
  id: MountainCar-v0
