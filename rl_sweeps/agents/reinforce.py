"""REINFORCE (Williams 1992): each update follows the returns of whole episodes."""

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.agents.neural_trainer import Setup
from rl_sweeps.agents.on_policy import OnPolicyTrainer, Rewards
from rl_sweeps.agents.policy_losses import (
    METRICS,
    LossWeights,
    discounted_returns,
    policy_gradient_terms,
)
from rl_sweeps.compute.weights import Moment
from rl_sweeps.state import State

ACTION, REWARD, DISCOUNT = range(3)


class ReinforceTrainer(OnPolicyTrainer):
    """A lone run. Episodes are kept as single frames, and turned into gradients as they end.

    With several envs, an update also changes the policy of the episodes still in play. Dropping
    those instead would favour short episodes.
    """

    METRICS = METRICS

    def __init__(
        self,
        setup: Setup,
        rewards: Rewards,
        weights: LossWeights,
        *,
        baseline: bool,
        episodes_per_update: int,
        chunk_steps: int,
    ) -> None:
        super().__init__(setup, rewards)
        self._loss_weights, self._baseline = weights, baseline
        self._episodes_per_update, self._chunk_steps = episodes_per_update, chunk_steps
        frame, envs = setup.spec.frame, setup.num_envs
        longest = min(setup.spec.max_episode_steps, self.budget)
        self._envs, self._stack = np.arange(envs), self.actor.stacks.shape[2]
        # Each episode follows a few blank frames, which pad its first stacks.
        self.frames = np.zeros((1, self._stack - 1 + longest, envs, *frame.shape), frame.dtype)
        self.moves = np.zeros((1, longest, envs, 3), np.float32)
        self.lengths = np.zeros((1, envs), np.int64)
        self.gradient = Moment(self.agent.weights)
        self.terms = self.gradient.flat.new_zeros(1, 3)
        self.pooled_episodes = self.pooled_steps = 0
        self._gradient_views = self.agent.weights.views(self.gradient.flat)
        self._ready()

    def _advance(self, until: int) -> None:
        lengths = self.lengths[0]
        while self.progress < until:
            self.frames[0, lengths + self._stack - 1, self._envs] = self.envs.observations[0]
            actions = self.actor(self.envs.observations, self.is_first)
            step = self._step_envs(actions)
            moves = np.concatenate([actions, *self._learning_signal(step)])
            self.moves[0, lengths, self._envs] = moves.T
            lengths += 1
            self.progress += len(lengths)
            for env in np.flatnonzero(step.ended[0]).tolist():
                self._pool_episode(env, lengths[env])
                lengths[env] = 0
                if self.pooled_episodes == self._episodes_per_update:
                    self._update()

    def _pool_episode(self, env: int, length: int) -> None:
        agent, moves = self.agent, self.moves[0, :length, env]
        returns = discounted_returns(moves[:, REWARD].copy(), moves[:, DISCOUNT].copy())
        memory = None
        for start in range(0, length, self._chunk_steps):
            times = np.arange(start, min(start + self._chunk_steps, length))
            stacks = self.frames[0, times[:, None] + np.arange(self._stack), env]
            outputs, memory, legal = agent.network(self._sequence(stacks), memory)
            memory = None if memory is None else memory.detach()
            targets, actions = self._sequence(returns[times]), self._sequence(moves[times, ACTION])
            logits, values = agent.scores(outputs, legal), agent.state_values(outputs, legal)
            advantages = targets - values.detach() if self._baseline else targets
            terms = policy_gradient_terms(
                logits, values, actions.long(), advantages, targets, self._loss_weights
            )
            terms = terms.sum((2, 3))
            gradients = agent.weights.differentiate(terms[:, 0], torch.ones_like(terms[:, 0]))
            torch._foreach_add_(self._gradient_views, gradients)
            self.terms += terms.detach()
        self.pooled_episodes += 1
        self.pooled_steps += int(length)

    def _sequence(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values)[None, :, None].to(self._hardware.device)

    def _update(self) -> None:
        self.optimizer.schedule(self.progress, self._setup.horizon)
        # Dividing by the steps would weigh an episode's return against its own length.
        self.gradient.flat /= self.pooled_episodes
        norm = self.optimizer.step(tuple(self._gradient_views))
        self.averages.add(torch.cat([self.terms / self.pooled_steps, norm], dim=1))
        self.optimizer.finish()
        self.gradient.flat.zero_()
        self.terms.zero_()
        self.pooled_episodes = self.pooled_steps = 0
        self.updates += 1

    def state_dict(self, run: int) -> State:
        used = self._stack + int(self.lengths.max()) if self.progress else None
        return super().state_dict(run) | {
            "frames": self.frames[:, :used],
            "moves": self.moves[:, :used],
        }

    def resumed(self) -> bool:
        self.lengths[self.envs.restarted()] = 0
        return super().resumed()
