# @package _global_
defaults:
  - override /recipe: acrobot

env:
  kind: classic
  id: Acrobot-v1
