# @package _global_
defaults:
  - override /recipe: minatar

env:
  # Add env.game=asterix, breakout, freeway, seaquest or space_invaders.
  kind: minatar
