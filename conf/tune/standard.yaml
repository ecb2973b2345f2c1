# The few settings that matter most in each family. A run takes those that its options have.
# The sections are like a recipe's, and the ranges are written as on the command line.
space:
  deep_q:
    algo.lr: tag(log,interval(3e-5,1e-2))
    algo.target_sync_steps: tag(log,interval(50,10000))
    exploration.end: tag(log,interval(0.005,0.3))
    exploration.end_temperature: tag(log,interval(1e-3,1))
    exploration.sigma: tag(log,interval(0.05,2))
  parallel_q:
    algo.lr: tag(log,interval(3e-5,1e-2))
    algo.q_lambda: interval(0.3,0.97)
    exploration.end: tag(log,interval(0.005,0.3))
    exploration.end_temperature: tag(log,interval(1e-3,1))
    exploration.sigma: tag(log,interval(0.05,2))
  policy_gradient:
    algo.lr: tag(log,interval(3e-5,3e-2))
    algo.entropy_weight: tag(log,interval(1e-4,0.1))
  tabular:
    algo.lr: tag(log,interval(0.02,1))
    algo.final_lr: tag(log,interval(1e-3,0.1))
    exploration.end: tag(log,interval(0.005,0.3))
    exploration.end_temperature: tag(log,interval(1e-3,1))
    exploration.decay_fraction: interval(0.05,1)
