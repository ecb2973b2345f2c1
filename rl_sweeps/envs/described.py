"""A Gymnasium env's blueprint, with what probing it has shown. Each probe is made once."""

from contextlib import closing, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from rl_sweeps.envs.base import EnvSpec
from rl_sweeps.envs.codec import Codec
from rl_sweeps.envs.forks import Forked
from rl_sweeps.envs.frames import Observed, Range
from rl_sweeps.envs.making import Blueprint
from rl_sweeps.envs.probe import GLANCE_STEPS, SLOW_STEP_SECONDS, Glance, Probe, Survey
from rl_sweeps.envs.shared import Loan
from rl_sweeps.errors import UserError


class Described:
    def __init__(self, blueprint: Blueprint, believe_bounds: bool) -> None:
        self.blueprint, self._believe_bounds = blueprint, believe_bounds
        self._may_fork = blueprint.isolate is not False

    def _probe(self, method: str, *arguments: Any) -> Any:
        """In a child, so that whatever the env counts or remembers starts afresh in the run."""
        steps = GLANCE_STEPS
        if self._may_fork and not self.blueprint.self_contained:
            forked = Forked([partial(Probe, self.blueprint, steps)])
            with closing(forked), suppress(UserError, RuntimeError):
                return forked.call(method, *arguments)[0]
            # The fork may be at fault. If a step is, it must not end the process that plans.
            self._may_fork, steps = False, 0
        return getattr(Probe(self.blueprint, steps), method)(*arguments)

    @cached_property
    def glance(self) -> Glance:
        return self._probe("glance")

    def _survey(self) -> Survey:
        return self._probe("survey", self.codec, self.spec.max_episode_steps)

    @cached_property
    def survey(self) -> Survey:
        return self._survey()

    def repeats_itself(self) -> bool:
        """Whether the same play shows the same twice, as it would not if the env read a clock."""
        return self._survey().checksum == self._survey().checksum

    def table(self) -> Any:
        return self._probe("table", self.codec.masked)

    @property
    def codec(self) -> Codec:
        return self.glance.codec

    @property
    def is_slow(self) -> bool:
        return self.glance.step_seconds > SLOW_STEP_SECONDS and self._may_fork

    @property
    def shares_state(self) -> bool:
        """Whether a run's envs must be in one process, with no other run's or evaluation's."""
        if self.blueprint.isolate is not None:
            return self.blueprint.isolate
        return not self.blueprint.self_contained and self.survey.shares_state

    @property
    def hides_state(self) -> bool:
        return self.shares_state and not self.survey.undoable

    def needs_fork(self, packed: bool) -> bool:
        """A lone run stays in this process if it can, where a debugger or a script can see it."""
        if self.blueprint.isolate or not self.shares_state:
            return self.shares_state
        return self._may_fork and (packed or Loan.is_out() or self.hides_state)

    def _usual_range(self, index: int) -> Range | None:
        part = self.codec.parts[index]
        if self._believe_bounds or part.observation == "discrete":
            return part.bounds()
        return self.survey.ranges[index]

    def _samples(self, index: int) -> np.ndarray:
        return self.survey.samples[index]

    @cached_property
    def spec(self) -> EnvSpec:
        codec = self.codec
        arrays = {
            part.leaves[0].name: Observed(
                *part[:3],
                part.states,
                part.bounds(),
                partial(self._usual_range, index),
                partial(self._samples, index),
            )
            for index, part in enumerate(codec.parts)
        }
        first, *others = arrays.values()
        whole = Observed("compound", (), "uint8") if others else first
        rules = vars(whole) | self.glance.rules
        return EnvSpec(
            **rules, actions=codec.action.count, masked=codec.masked, parts=arrays if others else {}
        )
