# Tuned on seeds 100 and up.
defaults:
  - general
  - _self_

all:
  network:
    # The pole's angle spans a tenth of the cart's range, and matters more.
    input_scale: [0.5, 0.5, 0.05, 0.5]

deep_q:
  steps: 80_000
  algo:
    lr: 2.5e-3
    v_min: 0
    v_max: 100
  network:
    # For `recurrent`. Longer sequences learn too slowly here, and shorter ones inflate values.
    sequence_length: 4
  exploration:
    # With less, replay holds too few falls, and some seeds forget why they balance.
    end: 0.2
policy_gradient:
  algo:
    reward_scale: 0.1
reinforce:
  steps: 300_000
  algo:
    gamma: 0.995
    episodes_per_update: 2
    entropy_weight: 0.0
    reward_scale: 0.02

# As with Huber for DQN, a kappa of 1 would discount the rare, large errors at terminations.
qr_dqn:
  algo:
    kappa: 10
iqn:
  algo:
    kappa: 10
    batch_size: 64
