# @package _global_
defaults:
  - override /recipe: atari

env:
  # Any ALE game: add env.game=NAME.
  kind: atari
