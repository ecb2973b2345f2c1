# Starting values for an env that has no recipe of its own. The other defaults build on these.
# Sections apply in this order: `vectors/` or `images/`, `all`, the algo's family, its kind, then
# `kind/env`. The sections for deep Q-learning were tuned on seeds 100 and up.
vectors/deep_q:
  steps: 400_000
  algo:
    # At 0.99 a reward that is hundreds of steps away, such as a landing, hardly beats waiting.
    gamma: 0.995
    max_grad_norm: 10
    batch_size: 128
    target_sync_steps: 500
    # For C51: a reward of 1 at every step is worth 200.
    v_min: -200
    v_max: 200
  network:
    # Narrower networks cannot tell close action values apart: a lander then hovers for ever.
    hidden: [256, 128]
    # Once a policy stops failing, replay forgets its failures. Without this, the values then rise
    # past any possible return, and the policy falls apart. Weight decay would slow a lander down.
    layer_norm: true
  buffer:
    # A lander hovers for as long as replay holds its early crashes.
    capacity: 50_000
  exploration:
    decay_fraction: 0.15
    # Some goals need dozens of right actions in a row.
    end: 0.02

images/deep_q:
  # Both the env and the network cost more, so there are fewer steps and smaller batches.
  steps: 200_000
  algo:
    # In a grid, a wasted move costs 1 - gamma of the value. If that is less than the network's
    # error, the greedy agent turns on the spot.
    gamma: 0.97
    max_grad_norm: 10
    batch_size: 64
    # Each sync adds to the values' upward bias, which hides that cost too.
    target_sync_steps: 1000
    # For C51, as above.
    v_min: -33
    v_max: 33
  network:
    hidden: [128]
  buffer:
    capacity: 100_000
  exploration:
    # Random moves break loops, which would otherwise fill the replay.
    decay_fraction: 0.3
    end: 0.1

deep_q:
  num_envs: 8
  algo:
    lr: 1.0e-3
    # The final weights are the ones that are scored, so they have to settle.
    final_lr_fraction: 0.0
    # Huber would discount the rare, large errors at terminations, and inflate values.
    loss: mse
    steps_per_update: 8
    learning_starts: 1000

policy_gradient:
  steps: 400_000
  num_envs: 16
  algo:
    lr: 2.0e-3
    final_lr_fraction: 0.0
    max_grad_norm: 0.5
    rollout_steps: 16
    gae_lambda: 0.95
reinforce:
  algo:
    episodes_per_update: 4

planning:
  eval:
    episodes: 1000
tabular:
  episodes: 20_000
  eval:
    episodes: 1000
    periodic_episodes: 100

qr_dqn:
  algo:
    quantiles: 16
iqn:
  algo:
    quantiles: 8
parallel_q:
  steps: 400_000
  num_envs: 16
  algo:
    lr: 1.0e-3
    final_lr_fraction: 0.0
    max_grad_norm: 10
    rollout_steps: 32
    minibatches: 4
    epochs: 4
    q_lambda: 0.9
  exploration:
    decay_fraction: 0.2
