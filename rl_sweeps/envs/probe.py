"""What must be known of an env before it trains, found by making it and playing a little."""

import os
import sys
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rl_sweeps.envs import models
from rl_sweeps.envs.actions import Actions
from rl_sweeps.envs.base import DEFAULT_TIME_LIMIT
from rl_sweeps.envs.codec import MASK, Codec, brief
from rl_sweeps.envs.frames import Range, samples_of
from rl_sweeps.envs.generators import Generators, putting_back
from rl_sweeps.envs.making import Blueprint, closing, time_limit
from rl_sweeps.envs.player import Player, unpacked
from rl_sweeps.envs.scale import usual_range
from rl_sweeps.envs.shared import Loan, shared_places
from rl_sweeps.envs.snapshot import ITERATOR, Watch
from rl_sweeps.envs.spaces import parts_in_format_1, parts_of
from rl_sweeps.errors import UserError

STEPS_READ, GLANCE_STEPS = 3, 30  # More are timed while first calls may be what makes them slow.
SLOW_STEP_SECONDS = 5e-4  # far longer than a message to another process takes
SURELY_SLOW_SECONDS = 2e-2
SURVEY_STEPS = 80  # in each of three envs
SURVEY_LIMITS = 8, SURVEY_STEPS, SURVEY_STEPS  # Short episodes show what only a reset changes.


class Glance(NamedTuple):
    """Enough to plan a run."""

    codec: Codec
    rules: dict[str, Any]  # the fields of `EnvSpec` that the codec does not give
    remarks: list[str]
    step_seconds: float


class Survey(NamedTuple):
    """What a run needs besides."""

    ranges: list[Range | None]  # for each part
    samples: dict[int, np.ndarray]  # of each part that is an image
    shares_state: bool  # whether play changes the env's classes or modules
    undoable: bool  # whether such changes can all be seen, saved and undone
    checksum: int  # of all that it showed


class Probe:
    """It is seeded by constants, so that it finds the same for every run on any machine.

    An env that fails in play is left to fail in its run, where that costs no other run.
    """

    def __init__(self, blueprint: Blueprint, glance_steps: int) -> None:
        self._blueprint, self._glance_steps = blueprint, glance_steps
        Loan.undo()

    def close(self) -> None:
        """Each method closes the envs that it makes."""

    @putting_back
    def glance(self) -> Glance:
        blueprint = self._blueprint
        generators = Generators(blueprint.words)
        with closing(blueprint.make(generators=generators)) as env:
            generators.install()
            space, actions = env.observation_space, Actions(env.action_space, blueprint.name)
            read = parts_in_format_1 if blueprint.format_1 else parts_of
            parts, left_out = read(space, blueprint.channels)
            codec = Codec(blueprint.name, brief(space), parts, actions)
            keys, seconds = self._first_steps(env, codec)
            masked = MASK in keys if blueprint.action_mask is None else blueprint.action_mask
            codec = replace(codec, masked=masked)
            remarks = [
                f"'{leaf.name}' is left out of the observation: {type(leaf.space).__name__} is not "
                "numbers of a fixed size. If the task needs it, encode it with a wrapper."
                for leaf in left_out
            ]
            return Glance(
                codec, self._rules(env, masked), remarks + self._remarks(codec, keys), seconds
            )

    def _first_steps(self, env: Any, codec: Codec) -> tuple[set[str], float]:
        """The keys of the first infos, and the time of the quickest step."""
        keys: set[str] = set()
        times: list[float] = []
        try:
            observation, info = unpacked(codec.env_name, "reset", env.reset(seed=0))
            codec.encode(observation)
        except UserError:
            raise
        except Exception:
            return keys, 0
        with suppress(Exception):
            keys.update(info)
            for step in range(self._glance_steps):
                if step >= STEPS_READ and not SLOW_STEP_SECONDS < min(times) < SURELY_SLOW_SECONDS:
                    break
                heeded = self._blueprint.action_mask is not False and info.get(MASK) is not None
                action = codec.action(int(codec.action.legal(info[MASK]).argmax()) if heeded else 0)
                started = time.perf_counter()
                *_, terminated, truncated, info = env.step(action)
                times.append(time.perf_counter() - started)
                keys.update(info if step < STEPS_READ else ())
                if terminated or truncated:
                    info = env.reset()[1]
        return keys, min(times, default=0)

    def _rules(self, env: Any, masked: bool) -> dict[str, Any]:
        blueprint, limit = self._blueprint, time_limit(env)
        has_model = is_table = False
        if models.publishes_table(env) and (not masked or hasattr(env.unwrapped, "action_mask")):
            has_model = is_table = models.is_its_table(env)
            with suppress(Exception):
                has_model = is_table or models.agrees_with_table(env, not blueprint.format_1)
        return {
            "max_episode_steps": limit or DEFAULT_TIME_LIMIT,
            "has_time_limit": limit is not None,
            "endless": not blueprint.chosen_limit and not 0 < (limit or 0) <= DEFAULT_TIME_LIMIT,
            "has_model": has_model,
            "runs_on_model": has_model
            if blueprint.format_1
            else is_table and not blueprint.info_keys,
            "grid": models.grid_of(env),
        }

    def _remarks(self, codec: Codec, keys: set[str]) -> list[str]:
        remarks = []
        for part in codec.parts:
            (leaf, *_), (channels, *sides) = part.leaves, part.shape or (0,)
            is_image = part.observation == "image" and len(leaf.space.shape) > 2
            if is_image and not self._blueprint.channels:
                chosen, other = ("last", "first") if part.channels_last else ("first", "last")
                remarks.append(
                    f"The {leaf.name or 'observation'} of shape {leaf.space.shape} is read with "
                    f"its channels {chosen}, as {channels} of {sides[0]}x{sides[1]}. "
                    f"env.channels={other} reads it the other way."
                )
        if codec.masked:
            remarks.append("Its action masks are honoured. env.action_mask=false ignores them.")
        if missing := [key for key in self._blueprint.info_keys if key not in keys]:
            remarks.append(
                f"Its first infos lack {', '.join(missing)} of env.info_keys. They have: "
                f"{', '.join(sorted(map(str, keys))) or 'nothing'}."
            )
        return remarks

    def table(self, masked: bool) -> Any:
        with closing(self._blueprint.make()) as env:
            return models.read_table(env, masked)

    @putting_back
    def survey(self, codec: Codec, time_limit: int) -> Survey:
        frame = np.zeros(codec.frame.shape, codec.frame.dtype)
        frames: list[np.ndarray] = []
        draws, checksums = np.random.default_rng(0), []
        places, modules = self._blueprint.shared_places(), set(sys.modules)
        unplayed = Watch(places)
        watches: list[Watch] = []
        for limit in SURVEY_LIMITS:
            player = Player(self._blueprint, codec, frame)
            # Not before, since the first env to be made or played may set what never changes again.
            if not watches:
                watches.append(Watch(places))
            elif len(watches) == 1:
                imported = [sys.modules[name] for name in sys.modules.keys() - modules]
                watches.append(
                    Watch(shared_places([], imported) | {"environ": vars(os.environ)["_data"]})
                )
            with closing(player.env), suppress(Exception):
                ended = True
                for _ in range(SURVEY_STEPS):
                    if ended:
                        player.begin(int(draws.integers(2**31)))
                        frames.append(frame.copy())
                    legal = (
                        codec.arrays(frame)[-1].nonzero()[0] if codec.masked else codec.action.count
                    )
                    ended = player.act(int(draws.choice(legal)), min(limit, time_limit))[2]
                    frames.append(frame.copy())
                    checksums.append(player.checksum)
        seen = codec.arrays(np.array(frames, frame.dtype).reshape(-1, *frame.shape))
        ranges = [usual_range(*pair) for pair in zip(codec.parts, seen, strict=False)]
        images = [index for index, part in enumerate(codec.parts) if part.observation == "image"]
        samples = {index: samples_of(seen[index]) for index in images}
        shared, unsaved = watches
        hidden = shared.first.has(ITERATOR) or bool(unsaved.changes())
        shares_state = hidden or bool(shared.changes())
        undoable = unplayed.restore({}) and not hidden
        return Survey(ranges, samples, shares_state, undoable, hash(tuple(checksums)))
