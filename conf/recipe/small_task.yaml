# What the recipes of the small built-in envs share. These envs need a smaller network and a shorter
# horizon than `general` has to allow for, and so train several times as fast.
defaults:
  - general
  - _self_

vectors/deep_q:
  steps: 200_000
  algo:
    gamma: 0.99
    max_grad_norm: null
    target_sync_steps: 256
    v_min: -100
    v_max: 100
  network:
    hidden: null
    layer_norm: false
  buffer:
    capacity: 200_000
  exploration:
    decay_fraction: 0.2
    end: 0.05
