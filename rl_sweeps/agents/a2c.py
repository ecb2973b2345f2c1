"""Advantage actor-critic: every env takes a few steps, and one update learns from them all."""

from collections.abc import Sequence

import numpy as np
import torch

from rl_sweeps.agents import policy_losses
from rl_sweeps.agents.policy_trainer import PolicyTrainer
from rl_sweeps.compute.capture import captured
from rl_sweeps.compute.device import upload
from rl_sweeps.config.policy_algos import A2COption
from rl_sweeps.config.run import RunConfig

ACTION, REWARD, DISCOUNT, CONTINUES = range(4)


class A2CTrainer(PolicyTrainer):
    _algo: A2COption

    def __init__(self, config: RunConfig, seeds: Sequence[int], threads: int) -> None:
        super().__init__(config, seeds, threads)
        runs, length, stacks = len(seeds), self._algo.rollout_steps, self.actor.stacks
        self.filled = 0
        self.rollout = np.zeros((runs, 4, length, config.num_envs), np.float32)
        self.observations = stacks.new_zeros(runs, length, *stacks.shape[1:])
        self.first_memory = torch.zeros_like(self.actor.memory)
        self._rollout = torch.zeros(self.rollout.shape, device=stacks.device)
        self._last_values = torch.zeros(runs, config.num_envs, device=stacks.device)
        self._update = captured(self._learn, self._hardware, self.brain.streams)

    def advance(self, until: int) -> None:
        while self.progress < until:
            self._act()
            self.progress += self._config.num_envs
            self.filled = (self.filled + 1) % self._algo.rollout_steps
            if not self.filled:
                self._last_values.copy_(self._values(self.envs.observations, self.is_first))
                upload(self._rollout, self.rollout)
                self.optimizer.schedule(self.progress, self.budget)
                self._update()
                self.updates += 1
                self.first_memory.copy_(self.actor.memory)

    def _act(self) -> None:
        entry = self.rollout[:, :, self.filled]
        entry[:, CONTINUES] = ~self.is_first
        entry[:, ACTION] = actions = self.actor(self.envs.observations, self.is_first)
        self.observations[:, self.filled] = self.actor.stacks
        step = self._step_envs(actions)
        entry[:, REWARD], entry[:, DISCOUNT] = self._learning_signal(step)

    def _learn(self) -> None:
        weights, algo = self.brain.weights, self._algo
        actions, rewards, discounts, continues = self._rollout.unbind(1)
        outputs = weights.network(self.observations, self.first_memory, continues)[0]
        values = outputs[..., -1, 0].detach()
        advantages = policy_losses.generalised_advantages(
            rewards, discounts, values, self._last_values, algo.gae_lambda
        )
        terms = policy_losses.policy_gradient_terms(
            outputs, actions.long(), advantages, advantages + values, algo
        ).mean((2, 3))
        norm = self.optimizer.step(weights.differentiate(terms[:, 0], torch.ones_like(terms[:, 0])))
        self.averages.add(torch.cat([terms.detach(), norm], dim=1))

    def resumed(self) -> bool:
        if self.envs.restarted().any():  # The rollout so far leads nowhere.
            self.filled = 0
            self.first_memory.copy_(self.actor.memory)
        return super().resumed()
