"""What learners without replay share: how a step becomes a reward and a discount, and rollouts."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import torch

from rl_sweeps.agents.neural_trainer import NeuralTrainer, Setup
from rl_sweeps.compute.refill import refiller
from rl_sweeps.envs.base import Step

ACTION, REWARD, DISCOUNT, CONTINUES = range(4)


class Rewards(NamedTuple):
    gamma: float
    clip: bool
    scale: float


class OnPolicyTrainer(NeuralTrainer):
    def __init__(self, setup: Setup, rewards: Rewards) -> None:
        super().__init__(setup)
        self._rewards, self._values = rewards, self.actor.peeker(self.agent.state_values)

    def _learning_signal(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """At a time limit, the reward takes in the value of the true final observation."""
        gamma, clip, scale = self._rewards
        rewards = scale * (step.rewards.clip(-1, 1) if clip else step.rewards)
        if (cut := step.ended & ~step.terminated).any():
            with self.agent.streams.rewound():
                values = self._values(step.reached, np.zeros_like(cut)).cpu().numpy()
            rewards[cut] += gamma * values[cut]
        return rewards, gamma * ~(step.terminated | step.ended)


class RolloutTrainer(OnPolicyTrainer):
    """Every env takes so many steps, and the learner then learns from them all."""

    def __init__(self, setup: Setup, rewards: Rewards, length: int) -> None:
        super().__init__(setup, rewards)
        runs, stacks = len(setup.seeds), self.actor.stacks
        self.filled, self._length = 0, length
        self.rollout = np.zeros((runs, 4, length, setup.num_envs), np.float32)
        self.observations = stacks.new_zeros(runs, length, *stacks.shape[1:])
        self.first_memory = torch.zeros_like(self.actor.memory)
        self._rollout = torch.zeros(self.rollout.shape, device=stacks.device)
        self._set_rollout = refiller(self._rollout)
        self._last_values = torch.zeros(runs, setup.num_envs, device=stacks.device)

    def _advance(self, until: int) -> None:
        while self.progress < until:
            self._act()
            self.progress += self._setup.num_envs
            self.filled = (self.filled + 1) % self._length
            if not self.filled:
                self._last_values.copy_(self._values(self.envs.observations, self.is_first))
                self._set_rollout(self.rollout)
                self.optimizer.schedule(self.progress, self._setup.horizon)
                self._learn_from_rollout()
                self.first_memory.copy_(self.actor.memory)

    def _act(self) -> None:
        entry = self.rollout[:, :, self.filled]
        entry[:, CONTINUES] = ~self.is_first
        entry[:, ACTION] = actions = self.actor(self.envs.observations, self.is_first)
        self.observations[:, self.filled] = self.actor.stacks
        step = self._step_envs(actions)
        entry[:, REWARD], entry[:, DISCOUNT] = self._learning_signal(step)

    @abstractmethod
    def _learn_from_rollout(self) -> None: ...

    def resumed(self) -> bool:
        if self.envs.restarted().any():  # The rollout so far leads nowhere.
            self.filled = 0
            self.first_memory.copy_(self.actor.memory)
        return super().resumed()
