"""Deep Q-learning: one learner for every variant. Its parts are chosen by the config."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from rl_sweeps.agents.brain import QBrain
from rl_sweeps.agents.neural_trainer import NeuralTrainer
from rl_sweeps.agents.q_losses import of_action
from rl_sweeps.compute.capture import Procedure, captured
from rl_sweeps.config.algos import QOption
from rl_sweeps.config.buffers import ReplayOption
from rl_sweeps.config.run import RunConfig
from rl_sweeps.exploration.warm_up import HeldActions
from rl_sweeps.replay.ledger import Rules
from rl_sweeps.replay.readers import build_reader
from rl_sweeps.replay.samplers import Sampler, SamplerContext
from rl_sweeps.replay.store import Store
from rl_sweeps.trainer import Row


class QTrainer(NeuralTrainer):
    METRICS = ("loss", "td_error", "q_value", "grad_norm")
    brain: QBrain
    _algo: QOption

    def __init__(self, config: RunConfig, seeds: Sequence[int], threads: int) -> None:
        super().__init__(config, seeds, threads)
        assert isinstance(config.buffer, ReplayOption)
        algo, streams, device = self._algo, self.brain.streams, self._hardware.device
        history = config.layers.history(config.spec)
        rules = Rules(
            config.buffer.n_step, algo.gamma, history, 1.0 if algo.clip_rewards else math.inf
        )
        self.store = Store(config.spec, self.envs.observations, config.replay_slots, rules, device)
        self._reader = build_reader(config, self.store, algo.batch_size, device)
        context = SamplerContext(self.store, streams, self._reader.items, self.budget)
        self.sampler = config.buffer.build_sampler(context)

        self.warm_up = HeldActions(
            seeds, config.num_envs, config.spec.actions, algo.warm_up_hold_steps
        )
        self._warm_up_steps = algo.learning_starts if algo.warm_up_hold_steps else 0

        self.target = self.brain.new_weights()
        self.target.copy_from(self.brain.weights)
        self.syncs = 0
        self._selector = (self.brain.weights if algo.double else self.target).network

        # Frames kept on the host have to be fetched in the middle of an update.
        hardware = replace(self._hardware, capture=self._hardware.capture and self.store.on_learner)
        self._update = captured(self._learn, hardware, streams)
        self._admit: Procedure = self.sampler.admit
        if type(self.sampler).admit is not Sampler.admit:  # CUDA warns of an empty graph.
            self._admit = captured(self._admit, hardware, streams)

    def advance(self, until: int) -> None:
        # On a CPU the emulators would only take the learner's cores.
        overlap = self._hardware.device.type != "cpu"
        self.actor.show(self.envs.observations, self.is_first)
        while self.progress < until:
            self.brain.explorer.schedule(self.progress)
            actions = self.actor.act()
            if self.progress < self._warm_up_steps:
                actions = self.warm_up(self.is_first)
            if overlap:
                self.envs.start_step(actions)
            self.progress += self._config.num_envs
            self._catch_up()
            step = self._step_envs(actions)
            self.store.add(actions, step, self.actor.show(step.observations, self.is_first))
            self._admit()

    def _catch_up(self) -> None:
        """Do the updates and target syncs that have fallen due, in the order of their steps."""
        algo, now = self._algo, min(self.progress, self.budget)
        while self.store.can_sample():
            next_update = algo.learning_starts + (self.updates + 1) * algo.steps_per_update
            next_sync = (self.syncs + 1) * algo.target_sync_steps
            if min(next_update, next_sync) > now:
                return
            if next_update <= next_sync:
                self.optimizer.schedule(next_update, self.budget)
                self.sampler.schedule(next_update)
                self._update()
                self.updates += 1
            else:
                self.target.copy_from(self.brain.weights)
                self.syncs += 1

    def _learn(self) -> None:
        """One update, from sampling to priorities, without a read by the host."""
        online, loss = self.brain.weights, self.brain.loss
        slots, importance = self.sampler.sample()
        batch = self._reader.read(slots)
        with torch.no_grad():
            ahead = {
                net: batch.ahead(net)
                for net in dict.fromkeys((self.target.network, self._selector))
            }
            best = loss.values(ahead[self._selector]).argmax(-1)
            following = of_action(ahead[self.target.network], best)
        taken = of_action(batch.now(online.network), batch.actions)
        losses, errors = loss(taken, following, batch.returns, batch.discounts)
        norm = self.optimizer.step(online.differentiate(losses, batch.shares * importance[:, None]))
        with torch.no_grad():
            self.sampler.reprioritize(slots, batch.priorities(errors))
            means = (torch.stack([losses, errors, loss.values(taken)]) * batch.shares).sum((2, 3))
            self.averages.add(torch.cat([means.T, norm], dim=1))

    def take_metrics(self) -> list[Row]:
        explorer, network = self.brain.explorer, self.brain.weights.network
        return [
            row | explorer.metrics(network, run) | self.sampler.metrics()
            for run, row in enumerate(super().take_metrics())
        ]

    def resumed(self) -> bool:
        if self.envs.restarted().any():
            self.store.restart(self.envs.restarted(), self.envs.observations)
            self._admit()
        return super().resumed()
