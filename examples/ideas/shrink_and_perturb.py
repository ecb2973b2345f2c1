"""Resets as in BBF (Schwarzer et al. 2023): a new head, and a torso moved toward a new one."""

from rl_sweeps.agents.seams import Hook


class ShrinkAndPerturb(Hook):
    def __init__(self, every_steps: int = 20_000, keep: float = 0.5):
        self.every_steps, self._keep = every_steps, keep

    def __call__(self, training):
        if training.budget - training.step < self.every_steps:
            return  # There would be no time to recover.
        for network in (training.network, training.target_network):
            fresh = dict(training.fresh_network().named_parameters())
            for name, parameter in network.named_parameters():
                keep = 0.0 if name.startswith("head.") else self._keep
                parameter.lerp_(fresh[name], 1 - keep)
        for name in training.optimizer_state:
            if name.startswith("head."):
                training.reset_optimizer(name)
