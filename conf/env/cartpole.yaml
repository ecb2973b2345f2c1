# @package _global_
defaults:
  - override /recipe: cartpole

env:
  kind: classic
  id: CartPole-v1
