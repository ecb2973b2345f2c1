# @package _global_
defaults:
  - override /recipe: frozen_lake_8x8

env:
  kind: frozen_lake
  map: [SFFFFFFF, FFFFFFFF, FFFHFFFF, FFFFFHFF, FFFHFFFF, FHHFFFHF, FHFFHFHF, FFFHFFFG]
