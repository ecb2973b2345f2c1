# @package _global_
# Every on/off combination of Double, Dueling, PER, n-step and Noisy on CartPole: 160 runs.
# It follows no single source. Add env=acrobot or env=mountain_car for the other tasks.
hydra:
  sweeper:
    params:
      algo: dqn,double_dqn
      network: plain,dueling
      buffer: uniform,per
      buffer.n_step: 1,3
      exploration: epsilon_greedy,noisy
      seed: range(5)
