# Example 6.6 of Sutton and Barto (2018): no discount, and a constant epsilon of 0.1.
defaults:
  - small_task
  - _self_

all:
  env:
    max_episode_steps: 500

planning:
  algo:
    gamma: 1.0
tabular:
  episodes: 20_000
  algo:
    gamma: 1.0
    lr: 0.5
  exploration:
    start: 0.1
    end: 0.1
monte_carlo:
  episodes: 200_000

deep_q:
  steps: 100_000
  algo:
    v_min: -200
    v_max: 0
policy_gradient:
  algo:
    reward_scale: 0.02
