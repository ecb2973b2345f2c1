"""From an id, arguments and wrappers to a Gymnasium env."""

import copy
import importlib
import inspect
import pkgutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from rl_sweeps.envs.generators import Generators
from rl_sweeps.envs.shared import shared_places, words_in
from rl_sweeps.envs.snapshot import Namespace
from rl_sweeps.errors import UserError, suggestion

# Each episode of these packages' envs follows from its seed and its actions, and nothing else.
SELF_CONTAINED = ("gymnasium.envs.", "ale_py.", "rl_sweeps.envs.")
TRANSPARENT_WRAPPERS = (TimeLimit, gymnasium.wrappers.OrderEnforcing)
EXTRAS = {"minatar": "minatar", "Box2D": "box2d"}  # ours, by the module that each installs
ALE_FRAMES = 108_000  # ALE's ids register no time limit, and end by themselves after so many


def _imported(name: str) -> Any:
    """What `module` or `module:attribute` names. Whatever the import draws is seeded."""
    try:
        with Generators(sys.modules).making(0):
            return pkgutil.resolve_name(name if ":" in name else f"{name}:")
    except (
        ImportError,
        AttributeError,
        ValueError,
        gymnasium.error.DependencyNotInstalled,
    ) as error:
        missing = getattr(error.__cause__ or error, "name", None)
        if extra := EXTRAS.get(str(missing)):
            raise UserError(
                f"This env needs the package {missing}, which is not installed. Install it with: "
                f"pip install 'rl-sweeps[{extra}]'"
            ) from error
        raise UserError(
            f"Cannot import '{name}': {error}. Install its package, or launch from its folder."
        ) from error


def _with_tuples(value: Any, every_list: bool) -> Any:
    """A copy in which `{tuple: [...]}` is a tuple, which neither YAML nor an override can write."""
    if isinstance(value, dict) and list(value) == ["tuple"] and isinstance(value["tuple"], list):
        return tuple(_with_tuples(value["tuple"], every_list))
    if isinstance(value, dict):
        return {name: _with_tuples(entry, every_list) for name, entry in value.items()}
    if isinstance(value, list):
        return (tuple if every_list else list)(_with_tuples(entry, every_list) for entry in value)
    return copy.deepcopy(value)


def _call(make: Callable[..., Any], maker: Any, kwargs: dict[str, Any]) -> Any:
    """Lists become tuples where `maker`'s default is one, or all do if they are refused."""
    given, as_tuples = _with_tuples(kwargs, False), _with_tuples(kwargs, True)
    for name, parameter in inspect.signature(maker).parameters.items():
        if name in given and isinstance(parameter.default, tuple):
            given[name] = as_tuples[name]
    try:
        return make(**given)
    except (TypeError, AssertionError):
        if given == as_tuples:
            raise
        return make(**as_tuples)


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the env."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)


def close(env: gymnasium.Env) -> None:
    """A fault here is worth neither a plan nor a score."""
    try:
        env.close()
    except Exception as error:
        warnings.warn(f"Closing the env failed: {error!r}", stacklevel=1)


@contextmanager
def closing(env: gymnasium.Env) -> Iterator[Any]:
    try:
        yield env
    finally:
        close(env)


def time_limit(env: gymnasium.Env) -> int | None:
    limits = (layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit))
    return min(limits, default=None)


@dataclass(frozen=True)
class Blueprint:
    """How to make an env and how to read it. The fields are those of `env=gym`."""

    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[dict[str, Any]] = field(default_factory=list)
    max_episode_steps: int | None = None
    make_seed: int = 0
    channels: str | None = None
    action_mask: bool | None = None
    info_keys: list[str] = field(default_factory=list)
    isolate: bool | None = None
    format_1: bool = False

    @property
    def name(self) -> str:
        return self.id.rpartition(":")[2]

    @cached_property
    def registration(self) -> Any:
        if module := self.id.rpartition(":")[0]:
            maker = getattr(_imported(module), self.name, None)
            if callable(maker) and self.name not in gymnasium.registry:
                return gymnasium.envs.registration.EnvSpec(self.name, maker)
        if self.name.startswith("ALE/"):
            if not (self.wrappers or "obs_type" in self.kwargs):
                raise UserError(f"{self.name} is an Atari game: choose env=atari env.game=NAME.")
            importlib.import_module("ale_py")
        if self.name.startswith("MinAtar/") and self.name not in gymnasium.registry:
            _imported("minatar.gym:register_envs")()  # Importing it registers nothing.
        if self.name not in gymnasium.registry:
            hint = suggestion(self.name, gymnasium.registry)
            raise UserError(
                f"Unknown Gymnasium id '{self.name}'. {hint} If a module registers it, give "
                f"env.id=MODULE:{self.name}."
            )
        return gymnasium.registry[self.name]

    @cached_property
    def makers(self) -> list[Any]:
        """The env's class or function, and then each wrapper's."""
        names = [self.registration.entry_point, *(wrapper["kind"] for wrapper in self.wrappers)]
        return [_imported(name) if isinstance(name, str) else name for name in names]

    @cached_property
    def modules(self) -> list[str]:
        """Those that define and register the env."""
        added = [
            spec.entry_point.partition(":")[0] for spec in self.registration.additional_wrappers
        ]
        makers = [getattr(getattr(each, "func", each), "__module__", "") for each in self.makers]
        return sorted({self.id.rpartition(":")[0], *makers, *added} - {""})

    @cached_property
    def self_contained(self) -> bool:
        return all(f"{module}.".startswith(SELF_CONTAINED) for module in self.modules)

    def shared_places(self) -> dict[str, Namespace]:
        if self.self_contained:
            return {}
        added = [_imported(spec.entry_point) for spec in self.registration.additional_wrappers]
        return shared_places(self.modules, [*self.makers, *added])

    @cached_property
    def words(self) -> set[str]:
        return words_in(self.shared_places())

    @property
    def chosen_limit(self) -> int | None:
        return self.max_episode_steps or (ALE_FRAMES if self.name.startswith("ALE/") else None)

    def make(self, *, render: bool = False, generators: Generators | None = None) -> gymnasium.Env:
        """Whatever making draws, such as a map, is the same every time."""
        maker, *wrappers = self.makers
        kwargs = self.kwargs | ({"render_mode": "rgb_array"} if render else {})
        limit, culprit = self.chosen_limit, "env.kwargs"

        def make(**kwargs: Any) -> gymnasium.Env:
            # A chosen limit counts agent steps, so it goes outside wrappers that repeat actions.
            ours: Any = {"max_episode_steps": limit and -1, "disable_env_checker": True}
            return gymnasium.make(self.registration, **ours | kwargs)

        try:
            with (generators or Generators(self.words)).making(self.make_seed):
                env = _call(make, maker, kwargs)
                for wrapper, entry in zip(wrappers, self.wrappers, strict=True):
                    culprit = f"{entry['kind']} in env.wrappers"
                    arguments = {name: value for name, value in entry.items() if name != "kind"}
                    env = _call(partial(wrapper, env), wrapper, arguments)
                    if not isinstance(env, gymnasium.Env):
                        raise TypeError(f"it gave {env!r}, and not an env")
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise UserError(f"Cannot make {self.id}. Check {culprit}. {cause}") from error
        return TimeLimit(env, limit) if limit else env
