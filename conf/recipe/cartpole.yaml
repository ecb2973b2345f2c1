# Tuned on seeds 100 and up.
defaults:
  - small_task
  - _self_

all:
  network:
    # The pole's angle spans a tenth of the cart's range, and matters more.
    input_scale: [0.5, 0.5, 0.05, 0.5]

deep_q:
  steps: 100_000
  algo:
    # A high rate keeps the policy changing. At a low one it can settle on drifting off the track.
    lr: 4.0e-3
    optimizer: adamw
    # Noisy layers balance the pole so soon that they would see few falls without this.
    learning_starts: 5000
    warm_up_hold_steps: 2
    batch_size: 64
    # Each sync lets the values look one step further, and drifting is punished hundreds later.
    target_sync_steps: 160
    v_min: 0
    v_max: 100
  network:
    hidden: [64, 64]
    # For `recurrent`. An LSTM's outputs lie within 1, and the values reach 100.
    head_hidden: [64]
    # It acts on whole episodes, for which shorter sequences prepare it badly.
    sequence_length: 16
  exploration:
    # With less, replay holds too few falls, and some seeds forget why they balance.
    end: 0.2
    # With less noise, 3-step returns more often settle on a policy that drifts.
    sigma: 1.5
# Decay holds the values down, and keeps the weights small enough for noise to matter. Other
# optimisers would add it to the gradient, where this much is ruinous.
algo.optimizer=adamw:
  algo:
    weight_decay: 0.2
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
