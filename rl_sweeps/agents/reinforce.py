"""REINFORCE (Williams 1992): each update follows the returns of whole episodes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.agents.policy_losses import discounted_returns, policy_gradient_terms
from rl_sweeps.agents.policy_trainer import PolicyTrainer
from rl_sweeps.config.policy_algos import ReinforceOption
from rl_sweeps.config.run import RunConfig
from rl_sweeps.state import State

ACTION, REWARD, DISCOUNT = range(3)


class ReinforceTrainer(PolicyTrainer):
    """A lone run. Episodes are kept as single frames, and turned into gradients as they end.

    With several envs, an update also changes the policy of the episodes still in play. Dropping
    those instead would favour short episodes.
    """

    _algo: ReinforceOption

    def __init__(self, config: RunConfig, seeds: Sequence[int], threads: int) -> None:
        super().__init__(config, seeds, threads)
        spec, envs = config.spec, config.num_envs
        longest = min(spec.max_episode_steps, self.budget)
        self._envs, self._stack = np.arange(envs), config.layers.stack(spec)
        # Each episode follows a few blank frames, which pad its first stacks.
        self.frames = np.zeros((1, self._stack - 1 + longest, envs, *spec.shape), spec.dtype)
        self.moves = np.zeros((1, longest, envs, 3), np.float32)
        self.lengths = np.zeros((1, envs), np.int64)
        self.gradient = torch.zeros_like(self.brain.weights.flat)
        self.terms = self.gradient.new_zeros(1, 3)
        self.pooled_episodes = self.pooled_steps = 0
        self._gradient_views = self.brain.weights.views(self.gradient)

    def advance(self, until: int) -> None:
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
                if self.pooled_episodes == self._algo.episodes_per_update:
                    self._update()

    def _pool_episode(self, env: int, length: int) -> None:
        algo, weights, moves = self._algo, self.brain.weights, self.moves[0, :length, env]
        returns = discounted_returns(moves[:, REWARD].copy(), moves[:, DISCOUNT].copy())
        memory = None
        for start in range(0, length, algo.chunk_steps):
            times = np.arange(start, min(start + algo.chunk_steps, length))
            stacks = self.frames[0, times[:, None] + np.arange(self._stack), env]
            outputs, memory = weights.network(self._sequence(stacks), memory)
            memory = None if memory is None else memory.detach()
            targets, actions = self._sequence(returns[times]), self._sequence(moves[times, ACTION])
            advantages = targets - outputs[..., -1, 0].detach() if algo.baseline else targets
            terms = policy_gradient_terms(outputs, actions.long(), advantages, targets, algo)
            terms = terms.sum((2, 3))
            gradients = weights.differentiate(terms[:, 0], torch.ones_like(terms[:, 0]))
            torch._foreach_add_(self._gradient_views, gradients)
            self.terms += terms.detach()
        self.pooled_episodes += 1
        self.pooled_steps += int(length)

    def _sequence(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values)[None, :, None].to(self._hardware.device)

    def _update(self) -> None:
        self.optimizer.schedule(self.progress, self.budget)
        # Dividing by the steps would weigh an episode's return against its own length.
        self.gradient /= self.pooled_episodes
        norm = self.optimizer.step(tuple(self._gradient_views))
        self.averages.add(torch.cat([self.terms / self.pooled_steps, norm], dim=1))
        self.gradient.zero_()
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
