# @package _global_
defaults:
  - override /recipe: atari

env:
  kind: atari
  game: pong
