# @package _global_
defaults:
  - override /recipe: blackjack

env:
  kind: gym
  id: Blackjack-v1
