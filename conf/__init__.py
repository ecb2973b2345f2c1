"""The Hydra config groups, installed as the package `rl_sweeps_conf`."""
