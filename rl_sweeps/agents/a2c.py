"""Advantage actor-critic: one update for each rollout."""

import torch

from rl_sweeps.agents.neural_trainer import Setup
from rl_sweeps.agents.on_policy import Rewards, RolloutTrainer
from rl_sweeps.agents.policy_losses import (
    METRICS,
    LossWeights,
    generalised_advantages,
    policy_gradient_terms,
)


class A2CTrainer(RolloutTrainer):
    METRICS = METRICS

    def __init__(
        self, setup: Setup, rewards: Rewards, weights: LossWeights, length: int, gae_lambda: float
    ) -> None:
        super().__init__(setup, rewards, length)
        self._loss_weights, self._gae_lambda = weights, gae_lambda
        self._learning = self._captured(self._learn)
        self._ready()

    def _learn_from_rollout(self) -> None:
        self._learning()
        self.optimizer.finish()
        self.updates += 1

    def _learn(self) -> None:
        agent = self.agent
        actions, rewards, discounts, continues = self._rollout.unbind(1)
        outputs, _, legal = agent.network(self.observations, self.first_memory, continues)
        logits, values = agent.scores(outputs, legal), agent.state_values(outputs, legal)
        advantages = generalised_advantages(
            rewards, discounts, values.detach(), self._last_values, self._gae_lambda
        )
        returns = advantages + values.detach()
        terms = policy_gradient_terms(
            logits, values, actions.long(), advantages, returns, self._loss_weights
        ).mean((2, 3))
        gradients = agent.weights.differentiate(terms[:, 0], torch.ones_like(terms[:, 0]))
        self.averages.add(torch.cat([terms.detach(), self.optimizer.step(gradients)], dim=1))
