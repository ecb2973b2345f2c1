# @package _global_
defaults:
  - override /recipe: frozen_lake_4x4

env:
  kind: frozen_lake
  map: [SFFF, FHFH, FFFH, HFFG]
