# @package _global_
# García Castro (2025): DQN, then + Double and Dueling, + PER, + Noisy, + n-step, at 12M steps.
# Departure: three seeds in place of one.
defaults:
  - override /recipe: garcia_castro
  - override /env: space_invaders

hydra:
  sweeper:
    params:
      variant: dqn,ladder/double_dueling,ladder/per,ladder/noisy,combined
      seed: range(3)
