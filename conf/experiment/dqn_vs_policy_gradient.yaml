# @package _global_
# The comparison that García Castro (2025) proposed and had no time for, with A3C as the next step.
# No settings were published, so each family uses its default Atari recipe.
defaults:
  - override /env: space_invaders

hydra:
  sweeper:
    params:
      algo: dqn,reinforce,a2c,a3c
      seed: range(5)
