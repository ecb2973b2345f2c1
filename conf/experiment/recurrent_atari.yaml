# @package _global_
# Moreno-Vera (2019): DQN, DDQN, DRQN and DRDQN on four games, at 10M steps.
# Departures: sticky actions, three seeds, and final scores in place of the best ones.
defaults:
  - override /recipe: moreno_vera

hydra:
  sweeper:
    params:
      env: space_invaders,pong,enduro,beam_rider
      variant: dqn,double,recurrent,drdqn
      seed: range(3)
