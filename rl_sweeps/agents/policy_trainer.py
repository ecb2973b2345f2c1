"""What the policy-gradient learners share: how a step becomes a reward and a discount."""

import numpy as np
from torch import Tensor

from rl_sweeps.agents.neural_trainer import NeuralTrainer
from rl_sweeps.config.policy_algos import PolicyGradientOption
from rl_sweeps.envs.base import Step


class PolicyTrainer(NeuralTrainer):
    METRICS = ("loss", "value_loss", "entropy", "grad_norm")
    _algo: PolicyGradientOption

    def _values(self, observations: np.ndarray, is_first: np.ndarray) -> Tensor:
        return self.actor.peek(observations, is_first)[..., -1, 0]

    def _learning_signal(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """At a time limit, the reward takes in the value of the true final observation."""
        algo = self._algo
        rewards = step.rewards.clip(-1, 1) if algo.clip_rewards else step.rewards
        rewards = algo.reward_scale * rewards
        if (cut := step.ended & ~step.terminated).any():
            values = self._values(step.reached, np.zeros_like(cut)).cpu().numpy()
            rewards[cut] += algo.gamma * values[cut]
        return rewards, algo.gamma * ~(step.terminated | step.ended)
