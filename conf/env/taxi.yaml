# @package _global_
defaults:
  - override /recipe: taxi

env:
  kind: gym
  id: Taxi-v4
  action_mask: false  # The published results ignore its masks.
