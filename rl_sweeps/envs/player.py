"""One Gymnasium env, held to its word, and played so that any episode can be played again."""

import math
import zlib
from typing import Any

import gymnasium
import numpy as np

from rl_sweeps.envs.base import SUCCESS
from rl_sweeps.envs.codec import MASK, Codec, brief
from rl_sweeps.envs.generators import Generators
from rl_sweeps.envs.making import TRANSPARENT_WRAPPERS, Blueprint, layers
from rl_sweeps.envs.writers import Misfit, numbers
from rl_sweeps.errors import UserError

LOST_LIFE = object()  # in place of `terminated`: nothing is bootstrapped, and the episode goes on
FLAGS, SCALARS = (bool, np.bool_), (int, float, np.floating, np.integer, np.bool_)
SAVED = "age", "checksum", "generator_seed", "reported"
API = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


def unpacked(env_name: str, method: str, result: Any) -> Any:
    """What `reset` or `step` returned, if it has the form that Gymnasium prescribes."""
    fields = API[method]
    is_complete = isinstance(result, tuple | list) and len(result) == len(fields)
    if is_complete and (result[-1] is None or hasattr(result[-1], "keys")):
        return *result[:-1], result[-1] or {}
    raise UserError(
        f"{env_name}'s {method} returned {brief(result)}. It must return ({', '.join(fields)}), "
        "where info is a dict."
    )


def as_bytes(frame: np.ndarray) -> memoryview:
    return frame.reshape(-1).data.cast("B")


class _CheckedStep(gymnasium.Wrapper):
    """Goes inside a time limit, which would take a faulty result apart before we saw it."""

    def __init__(self, env: gymnasium.Env, name: str) -> None:
        super().__init__(env)
        self._name = name

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        is_usual = type(result) is tuple and len(result) == 5
        return result if is_usual else unpacked(self._name, "step", result)


class Player:
    """It leaves its generators installed, so whatever calls it must be `putting_back`."""

    def __init__(
        self, blueprint: Blueprint, codec: Codec, frame: np.ndarray, render: bool = False
    ) -> None:
        generators = Generators(blueprint.words)
        self.env: Any = blueprint.make(render=render, generators=generators)
        self.made_at_random = generators.drew_in_making
        # `act` does the work of the outermost time limit.
        self.env = next(env for env in layers(self.env) if type(env) not in TRANSPARENT_WRAPPERS)
        for layer in list(layers(self.env)):
            if isinstance(layer, gymnasium.wrappers.TimeLimit):
                layer.env = _CheckedStep(layer.env, blueprint.name)
        self._generators = None if blueprint.self_contained else generators
        self.generator_seed: int | None = None
        self._name, self.frame = blueprint.name, as_bytes(frame)
        self._write, self._action = codec.writer(frame), codec.action.__call__
        self._legal = codec.arrays(frame)[-1] if codec.masked else None
        self._metrics = {"is_success": SUCCESS} | {
            key: f"info_{key}" for key in blueprint.info_keys
        }
        self._expects_no_mask = blueprint.action_mask is None and not codec.masked
        self.reported: dict[str, float] = {}  # the episode's last word on each metric
        self.age = self.checksum = 0  # the episode's steps, and all that they have shown

    def allows(self, action: int) -> bool:
        return self._legal is None or self._legal[action]

    def save(self) -> dict[str, Any]:
        generators = self._generators and self._generators.save()
        return {name: getattr(self, name) for name in SAVED} | {"generators": generators}

    def load(self, saved: dict[str, Any]) -> None:
        """Stand where `save` stood, as far as everything but the env itself goes."""
        vars(self).update({name: saved[name] for name in SAVED})
        if self._generators:
            self._generators.seed(saved["generator_seed"])
            if saved["generators"]:
                self._generators.load(saved["generators"])

    def begin(self, seed: int, generator_seed: int | None = None) -> None:
        """The global generators are seeded anew only if they were used, since seeding is slow."""
        if generators := self._generators:
            generators.install()
            if generator_seed is not None or self.generator_seed is None or generators.drew():
                self.generator_seed = seed if generator_seed is None else generator_seed
                generators.seed(self.generator_seed)
        result = self.env.reset(seed=seed)
        if type(result) is not tuple or len(result) != 2 or type(result[1]) is not dict:
            result = unpacked(self._name, "reset", result)
        observation, info = result
        self.reported, self.age, self.checksum = {}, 0, 0
        self._see(observation, 0.0, info, False)

    def act(self, action: int, limit: int) -> tuple[float, bool, bool]:
        """The reward, whether nothing is to be bootstrapped, and whether the episode is over."""
        if self._generators:
            self._generators.install()
        result = self.env.step(self._action(action))
        if type(result) is not tuple or len(result) != 5 or type(result[4]) is not dict:
            result = unpacked(self._name, "step", result)
        observation, reward, terminated, truncated, info = result
        if type(reward) is not float:
            reward = self._number("reward", reward)
        if not math.isfinite(reward):
            raise self._refusal("reward", reward, "is NaN or infinite")
        self.age += 1
        ended = self.age >= limit
        if terminated is LOST_LIFE:
            terminated = True
        elif terminated is not False or truncated is not False:
            terminated = self._flag("terminated", terminated)
            ended |= terminated | self._flag("truncated", truncated)
        self._see(observation, reward, info, ended)
        return reward, terminated, ended

    def _see(self, observation: Any, reward: float, info: Any, is_final: bool) -> None:
        self._write(observation, info, is_final)
        self.checksum = zlib.crc32(reward.hex().encode(), zlib.crc32(self.frame, self.checksum))
        if info:
            self._read(info)

    def _read(self, info: Any) -> None:
        for key, metric in self._metrics.items():
            if info.get(key) is not None and math.isfinite(value := self._number(key, info[key])):
                self.reported[metric] = value
        if self._expects_no_mask and info.get(MASK) is not None:
            raise UserError(
                f"{self._name} gave an action mask, though its first steps had none. Set "
                "env.action_mask=true to honour its masks, or false to ignore them."
            )

    def _number(self, name: str, value: Any) -> float:
        try:
            return float(value if isinstance(value, SCALARS) else numbers(value, ()))
        except Misfit as misfit:
            raise self._refusal(name, value, f"{misfit}: it must be one number") from None

    def _flag(self, name: str, value: Any) -> bool:
        if not isinstance(value, FLAGS) and self._number(name, value) not in (0, 1):
            raise self._refusal(name, value, "is neither true nor false")
        return bool(value)

    def _refusal(self, name: str, value: Any, reason: str) -> UserError:
        return UserError(
            f"{self._name} gave {name}={brief(value)}, which {reason}. Correct the env."
        )
