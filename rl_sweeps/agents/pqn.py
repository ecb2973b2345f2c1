"""PQN (Gallici et al. 2025): Q(lambda) on parallel envs, with no replay and no target network."""

import torch
from torch import Tensor

from rl_sweeps.agents.agent import QAgent
from rl_sweeps.agents.neural_trainer import Setup
from rl_sweeps.agents.on_policy import Rewards, RolloutTrainer
from rl_sweeps.agents.policy_losses import generalised_advantages
from rl_sweeps.agents.q_losses import of_action
from rl_sweeps.trainer import Row


def lambda_returns(
    rewards: Tensor, discounts: Tensor, values: Tensor, last_values: Tensor, trace: float
) -> Tensor:
    """G_t = r_t + discount_t * ((1 - lambda) * M_{t+1} + lambda * G_{t+1}), for M = max Q."""
    return values + generalised_advantages(rewards, discounts, values, last_values, trace)


class PQNTrainer(RolloutTrainer):
    METRICS = ("loss", "td_error", "q_value", "grad_norm")
    agent: QAgent

    def __init__(
        self,
        setup: Setup,
        rewards: Rewards,
        length: int,
        trace: float,
        epochs: int,
        minibatches: int,
    ) -> None:
        super().__init__(setup, rewards, length)
        runs, steps, device = len(setup.seeds), length * setup.num_envs, setup.hardware.device
        self._trace, self._epochs = trace, epochs
        self._acted_on = self.actor.keep(self.agent.state_values)
        self.best_values = torch.zeros(runs, length, setup.num_envs, device=device)
        self._targets = torch.zeros(runs, steps, device=device)
        self._minibatch = torch.zeros(runs, steps // minibatches, dtype=torch.int64, device=device)
        self._first_rows = steps * torch.arange(runs, device=device)[:, None]
        self._learning = self._captured(self._learn)
        self._ready()

    def _act(self) -> None:
        self.agent.explorer.schedule(self.progress)
        super()._act()
        self.best_values[:, self.filled] = self._acted_on

    def _learn_from_rollout(self) -> None:
        _, rewards, discounts, _ = self._rollout.unbind(1)
        returns = lambda_returns(
            rewards, discounts, self.best_values, self._last_values, self._trace
        )
        self._targets.copy_(returns.flatten(1))
        for _ in range(self._epochs):
            order = self.agent.streams.uniform(self._targets.shape[1]).argsort(stable=True)
            for minibatch in order.split(self._minibatch.shape[1], dim=1):
                self._minibatch.copy_(minibatch)
                self._learning()
                self.optimizer.finish()
                self.updates += 1

    def _learn(self) -> None:
        steps, (runs, items) = self._minibatch, self._minibatch.shape
        obs = self.observations.flatten(0, 2).index_select(0, (steps + self._first_rows).flatten())
        actions = self._rollout[:, 0].flatten(1).gather(1, steps).long()
        q = of_action(self.agent.network(obs.unflatten(0, (runs, 1, items)))[0][:, 0], actions)[
            ..., 0
        ]
        errors = self._targets.gather(1, steps) - q
        losses = errors.square() / 2
        gradients = self.agent.weights.differentiate(losses, torch.full_like(losses, 1 / items))
        means = torch.stack([losses, errors.abs(), q], dim=1).detach().mean(2)
        self.averages.add(torch.cat([means, self.optimizer.step(gradients)], dim=1))

    def _metrics_of_parts(self, run: int) -> Row:
        return self.agent.exploration_metrics(run)
