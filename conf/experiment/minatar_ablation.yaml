# @package _global_
# DQN, each of Rainbow's components, the best three and all six, on three MinAtar games: 135 runs.
# It is a short form of Obando-Ceron and Castro's (2021) study. Add steps=N for a longer one.
defaults:
  - override /env: minatar
  - override /recipe: minatar_quick

hydra:
  sweeper:
    params:
      env.game: asterix,breakout,space_invaders
      variant: dqn,double,dueling,per,n_step,noisy,c51,double_dueling_noisy,rainbow
      seed: range(5)
