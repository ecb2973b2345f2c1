# The tabular settings are García Castro's (2025).
defaults:
  - small_task
  - _self_

all:
  env:
    # Gymnasium's 100 steps would cut off the best policy, which is slow and careful.
    max_episode_steps: 500

planning:
  algo:
    gamma: 1.0
tabular:
  episodes: 10_000
  exploration:
    start_temperature: 0.1
    end_temperature: 0.005
monte_carlo:
  episodes: 350_000
  algo:
    gamma: 1.0

deep_q:
  steps: 100_000
  algo:
    v_min: 0
    v_max: 1
  exploration:
    decay_fraction: 0.5
    start_temperature: 0.1
    end_temperature: 0.005
  eval:
    episodes: 1000
policy_gradient:
  eval:
    episodes: 1000
