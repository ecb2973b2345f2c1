"""Any Gymnasium env with discrete actions, stepped one by one."""

import importlib
import zlib
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs import toy_text

from rl_sweeps.envs.base import DEFAULT_TIME_LIMIT, EnvSpec, Grid, Step, VectorEnv
from rl_sweeps.envs.finite import publishes_model
from rl_sweeps.envs.spaces import encoding
from rl_sweeps.errors import UserError, suggestion
from rl_sweeps.seeding import uniform
from rl_sweeps.state import State


def _registration(env_id: str) -> Any:
    module, _, name = env_id.rpartition(":")
    if name.startswith("ALE/"):
        raise UserError(f"{name} is an Atari game: choose env=atari env.game=NAME.")
    try:
        if module:
            importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"Cannot import '{module}': {error}. Install its package, or launch from its folder."
        ) from error
    if name not in gymnasium.registry:
        raise UserError(f"Unknown Gymnasium id '{name}'. {suggestion(name, gymnasium.registry)}")
    return gymnasium.registry[name]


def defining_modules(env_id: str) -> list[str]:
    entry = _registration(env_id).entry_point
    source = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
    modules = {env_id.rpartition(":")[0], source}
    return sorted(name for name in modules if name and name.partition(".")[0] != "gymnasium")


def make_env(env_id: str, kwargs: dict[str, Any], limit: int | None, render: bool) -> gymnasium.Env:
    registration = _registration(env_id)
    if render:
        kwargs = kwargs | {"render_mode": "rgb_array"}
    try:
        return gymnasium.make(registration, limit, disable_env_checker=True, **kwargs)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise UserError(f"Cannot make {env_id}. Check env.kwargs. {cause}") from error


def _grid(env: Any) -> Grid | None:
    if isinstance(env, toy_text.FrozenLakeEnv):
        rows = tuple(row.tobytes().decode() for row in np.asarray(env.desc))
        return Grid(rows, ((-1, 0), (0, 1), (1, 0), (0, -1)))
    if isinstance(env, toy_text.CliffWalkingEnv):
        return Grid((*["F" * 12] * 3, f"S{'H' * 10}G"), ((0, -1), (1, 0), (0, 1), (-1, 0)))
    return None


def describe_env(env: gymnasium.Env) -> EnvSpec:
    assert env.spec is not None
    if not isinstance(env.action_space, gymnasium.spaces.Discrete):
        kind = "continuous" if isinstance(env.action_space, gymnasium.spaces.Box) else "compound"
        raise UserError(
            f"{env.spec.id} has a {kind} action space, {env.action_space}, and these methods need "
            "discrete actions. Choose another env, or wrap it to give Discrete actions."
        )
    return EnvSpec(
        actions=int(env.action_space.n),
        max_episode_steps=env.spec.max_episode_steps or DEFAULT_TIME_LIMIT,
        has_time_limit=env.spec.max_episode_steps is not None,
        has_model=publishes_model(env),
        grid=_grid(env.unwrapped),
        **encoding(env.observation_space)[0],
    )


class GymEnvs(VectorEnv):
    """Every episode has its own seed, so that seed and the actions since are its checkpoint."""

    def __init__(self, make: Callable[[], gymnasium.Env], spec: EnvSpec, seeds: np.ndarray) -> None:
        self._envs = {index: make() for index in np.ndindex(seeds.shape)}
        first = self._envs[0, 0]
        self._limit = spec.max_episode_steps
        self._encode = encoding(first.observation_space)[1]
        self._first_action = int(getattr(first.action_space, "start", 0))
        self._actions: dict[tuple[int, ...], list[int]] = {}
        self._restarted = np.zeros(seeds.shape, bool)
        self.streams = seeds.copy()
        self.episode_seeds = np.zeros(seeds.shape, np.int64)
        self.checksums = np.zeros(seeds.shape, np.int64)  # of all that the episode has shown
        self.observations = np.zeros((*seeds.shape, *spec.shape), spec.dtype)
        self._step = Step.around(self.observations)
        for index in self._envs:
            self._new_episode(index)

    def _new_episode(self, index: tuple[int, ...]) -> None:
        self.episode_seeds[index] = uniform(self.streams[index[0]], index[1]) * 2**31
        self._begin(index)

    def _begin(self, index: tuple[int, ...]) -> None:
        self._actions[index], self.checksums[index] = [], 0
        self._see(index, self._envs[index].reset(seed=int(self.episode_seeds[index]))[0], 0.0)

    def _see(self, index: tuple[int, ...], observation: Any, reward: float) -> None:
        self.observations[index] = self._encode(observation)
        seen = self.observations[index].tobytes() + reward.hex().encode()
        self.checksums[index] = zlib.crc32(seen, int(self.checksums[index]))

    def _act(self, index: tuple[int, ...], action: int) -> tuple[float, bool, bool]:
        seen, reward, over, cut, _ = self._envs[index].step(action + self._first_action)
        self._actions[index].append(action)
        self._see(index, seen, float(reward))
        return float(reward), over, over or cut or len(self._actions[index]) >= self._limit

    def step(self, actions: np.ndarray) -> Step:
        step = self._step
        for index in self._envs:
            outcome = self._act(index, int(actions[index]))
            step.rewards[index], step.terminated[index], step.ended[index] = outcome
            step.reached[index] = self.observations[index]
            if step.ended[index]:
                self._new_episode(index)
        return step

    def state_dict(self, run: int) -> State:
        logs = [self._actions[run, env] for env in range(self.streams.shape[1])]
        return super().state_dict(run) | {"actions": logs}

    def load_state_dict(self, run: int, state: State) -> None:
        for env, actions in enumerate(state["actions"]):
            index, expected = (run, env), self.checksums[run, env]
            self._begin(index)
            ended_early = any(self._act(index, action)[2] for action in actions)
            self._restarted[index] = ended_early or self.checksums[index] != expected
            if self._restarted[index]:
                self._new_episode(index)

    def restarted(self) -> np.ndarray:
        return self._restarted

    def render(self) -> np.ndarray:
        return np.asarray(self._envs[0, 0].render())

    def close(self) -> None:
        for env in self._envs.values():
            env.close()
