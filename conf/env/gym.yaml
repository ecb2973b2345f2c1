# @package _global_
defaults:
  - override /recipe: general

env:
  # Any Gymnasium env with discrete actions: add env.id=Id or env.id=module:Id.
  kind: gym
