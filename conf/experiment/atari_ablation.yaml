# @package _global_
# DQN and each of its six extensions alone, on four games with one recipe: 140 runs.
# It follows no single source. The games are Moreno-Vera's (2019).
hydra:
  sweeper:
    params:
      env: space_invaders,pong,enduro,beam_rider
      variant: dqn,double,dueling,per,n_step,noisy,recurrent
      seed: range(5)
