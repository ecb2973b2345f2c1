# @package _global_
# PQN for a million steps on all five MinAtar games: 15 runs.
defaults:
  - override /env: minatar
  - override /algo: pqn
  - override /recipe: minatar_quick

eval:
  epsilon: 0.1  # Young and Tian (2019) report scores at this rate.

hydra:
  sweeper:
    params:
      env.game: asterix,breakout,freeway,seaquest,space_invaders
      seed: range(3)
