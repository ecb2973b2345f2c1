"""Deep Q-learning: one learner for every variant, which never asks what its parts are."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from rl_sweeps.agents.agent import QAgent
from rl_sweeps.agents.hooks import Training, call_hook
from rl_sweeps.agents.neural_trainer import NeuralTrainer, Setup
from rl_sweeps.agents.seams import Bootstrap, Hook, Metric, Penalty, TargetUpdate
from rl_sweeps.agents.update import Learner, Update
from rl_sweeps.compute.refill import refiller
from rl_sweeps.compute.separate import for_pack, one_run, only
from rl_sweeps.compute.streams import GlobalGenerators, Streams
from rl_sweeps.errors import UserError
from rl_sweeps.exploration.warm_up import HeldActions
from rl_sweeps.networks.network import Network
from rl_sweeps.replay.ledger import Rules
from rl_sweeps.replay.readers import Reader
from rl_sweeps.replay.samplers import Sampler, SamplerContext, UniformSampler
from rl_sweeps.replay.store import Store
from rl_sweeps.trainer import Row


@dataclass(frozen=True, kw_only=True)
class QParts:
    double: bool
    learning_starts: int
    steps_per_update: int
    target_sync_steps: int
    warm_up_hold_steps: int
    replay_slots: int
    replay_rules: Rules
    reader: Reader
    make_sampler: Callable[[SamplerContext], Sampler]
    bootstrap: Bootstrap
    target_update: TargetUpdate
    penalty: Penalty | None = None
    hook: Hook | None = None
    metric: Metric | None = None


class QTrainer(NeuralTrainer):
    METRICS = ("loss", "td_error", "q_value", "grad_norm")
    agent: QAgent

    def __init__(self, setup: Setup, parts: QParts) -> None:
        super().__init__(setup)
        agent, device = self.agent, setup.hardware.device
        self._parts = parts
        self.bootstrap, self.target_update = parts.bootstrap, parts.target_update
        self.penalty, self.hook, self.metric = parts.penalty, parts.hook, parts.metric
        self.store = Store(self.envs.observations, parts.replay_slots, parts.replay_rules, device)
        self._sampling = SamplerContext(
            self.store, agent.streams, parts.reader.items, setup.horizon
        )
        self.sampler = for_pack(parts.make_sampler, self._sampling)
        self.warm_up = HeldActions(
            setup.seeds, setup.num_envs, setup.spec.actions, parts.warm_up_hold_steps
        )
        self.target = agent.new_weights()
        self.target.copy_from(agent.weights)
        self.syncs = self.hook_calls = 0
        self._hook_steps = _period(self.hook) if self.hook else math.inf
        assert isinstance(self.target.network, Network)
        self._learner = Learner(
            online=agent.network,
            target=self.target.network,
            loss=agent.loss,
            double=parts.double,
            step=torch.zeros((), dtype=torch.int64, device=device),
            streams=agent.streams,
            gradients=self.optimizer.gradients,
        )
        self._set_step = refiller(self._learner.step)
        self._learning = self._captured(self._learn)
        self._storing = self._captured(self.sampler.admit)
        self._ready(target=self.target)

    def _learn(self) -> None:
        """One update, from sampling to priorities."""
        online, loss = self.agent.weights, self.agent.loss
        slots, importance = self.sampler.sample()
        batch = self._parts.reader.read(self.store, slots)
        update = Update(batch, self._learner)
        with torch.no_grad():
            returns, q_next = self.bootstrap(update)
        q = update.online(update.obs).of(update.actions)
        update.check_bootstrap(returns, q_next, q)
        losses, errors = loss(q, q_next, returns, update.discounts)
        update.note_losses(losses, errors)
        extras = {"penalty": update.for_each_step(self.penalty(update))} if self.penalty else {}
        objective = losses + extras["penalty"] if extras else losses
        gradients = online.differentiate(objective, update.weights * importance[:, None])
        with torch.no_grad():
            norm = self.optimizer.receive(gradients)
            extras |= self.metric(update) if self.metric else {}
            self.optimizer.descend()
            self.sampler.reprioritize(slots, batch.priorities(errors))
            means = (torch.stack([losses, errors, loss.values(q)]) * update.weights).sum((2, 3))
            self.averages.add(torch.cat([means.T, norm], dim=1))
            self.averages.add_extras({name: update.mean(each) for name, each in extras.items()})

    def _advance(self, until: int) -> None:
        # On a CPU the emulators would only take the learner's cores.
        overlap, spec = self._hardware.device.type != "cpu", self._setup.spec
        warm_up_steps = self._parts.learning_starts if self._parts.warm_up_hold_steps else 0
        self.actor.show(self.envs.observations, self.is_first)
        while self.progress < until:
            self.agent.explorer.schedule(self.progress)
            actions = self.actor.act()
            if self.progress < warm_up_steps:
                legal = spec.frame.fields[-1].of(self.envs.observations) if spec.masked else None
                actions = self.warm_up(self.is_first, legal)
            if overlap:
                self.envs.start_step(actions)
            self.progress += self._setup.num_envs
            self._catch_up()
            step = self._step_envs(actions)
            self.store.add(actions, step, self.actor.show(step.observations, self.is_first))
            self._storing()

    def _catch_up(self) -> None:
        """Do the updates, hooks and target syncs that are due, in the order of their steps."""
        parts, now = self._parts, min(self.progress, self.budget)
        while self.store.can_sample():
            next_update = parts.learning_starts + (self.updates + 1) * parts.steps_per_update
            next_hook = (self.hook_calls + 1) * self._hook_steps
            next_sync = (self.syncs + 1) * parts.target_sync_steps
            if (due := min(next_update, next_hook, next_sync)) > now:
                return
            if due == next_update:
                self._set_step(next_update)
                self.optimizer.schedule(next_update, self._setup.horizon)
                self.sampler.schedule(next_update)
                self._learning()
                self.optimizer.finish()
                self.updates += 1
            elif due == next_hook:
                if self.updates:
                    self._call_hooks(int(next_hook))
                self.hook_calls += 1
            else:
                with torch.no_grad():
                    self.target.copy_untrained_from(self.agent.weights)
                    self.target_update(self.target, self.agent.weights)
                self.syncs += 1

    def _call_hooks(self, step: int) -> None:
        """Each has the global generators to itself, seeded anew, so there is nothing to save."""
        purpose = f" for the hook at {step}"
        generators = GlobalGenerators(self._setup.seeds, purpose, self._hardware.device)
        for run in range(len(self._setup.seeds)):
            hook, training = only(self.hook, run), self._training(run, step, purpose)
            with generators.in_use(run), torch.no_grad():
                self.averages.report(run, call_hook(hook, training))

    def _training(self, run: int, step: int, purpose: str) -> Training:
        seeds, fresh = self._setup.seeds[run : run + 1], itertools.count()
        streams = Streams(seeds, purpose, self._hardware.device)
        sampling = self._sampling.only(run)
        sampler = UniformSampler(
            SamplerContext(sampling.store, streams, sampling.items, self.budget)
        )
        learner = self._learner._replace(
            online=one_run(self._learner.online, run),
            target=one_run(self._learner.target, run),
            loss=only(self.agent.loss, run),
            streams=streams,
        )
        return Training(
            step=step,
            budget=self._setup.horizon,
            network=learner.online,
            target_network=learner.target,
            optimizer_state=self.optimizer.moments(run),
            streams=streams,
            fresh_network=lambda: one_run(
                self.agent.new_network(seeds, f"{purpose} {next(fresh)}"), 0
            ),
            batch=lambda: Update(
                self._parts.reader.read(sampling.store, sampler.sample()[0]), learner
            ),
        )

    def start_from(self, arrays: dict[str, np.ndarray]) -> list[str]:
        misfits = super().start_from(arrays)
        self.target.copy_from(self.agent.weights)
        return misfits

    def _metrics_of_parts(self, run: int) -> Row:
        return self.agent.exploration_metrics(run) | only(self.sampler, run).metrics()

    def notes(self) -> list[str]:
        never = self.hook and self._hook_steps > self.budget
        unused = "The hook is never called, since its every_steps is more than the budget."
        return super().notes() + [unused] * bool(never)

    def resumed(self) -> bool:
        if self.envs.restarted().any():
            self.store.restart(self.envs.restarted(), self.envs.observations)
            self._storing()
        return super().resumed()


def _period(hook: Hook) -> int:
    period = getattr(hook, "every_steps", None)
    if not isinstance(period, int) or period < 1:
        raise UserError("A hook needs `every_steps`: the agent steps between calls, 1 or more.")
    return period
