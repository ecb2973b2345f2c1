"""The `env` group."""

from abc import abstractmethod
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, field_validator

from rl_sweeps.config.option import Option
from rl_sweeps.envs.lake_map import clean_map, read_map_file

if TYPE_CHECKING:
    import gymnasium
    import numpy as np

    from rl_sweeps.envs.base import EnvSpec, VectorEnv
    from rl_sweeps.envs.finite import Model

_SPECS: dict[str, "EnvSpec"] = {}  # describing an env means making one


class EnvOption(Option):
    max_episode_steps: int | None = Field(default=None, ge=1, le=10_000_000)
    """The time limit in agent steps. null takes the env's own, or 100,000 if it has none."""

    @property
    def spec(self) -> "EnvSpec":
        if (key := self.model_dump_json()) not in _SPECS:
            _SPECS[key] = self.describe()
        return _SPECS[key]

    @abstractmethod
    def describe(self) -> "EnvSpec":
        """Raises `UserError` if the env cannot be used."""

    def model(self) -> "Model":
        """Only where the spec says that there is one."""
        raise NotImplementedError

    @abstractmethod
    def build(self, seeds: "np.ndarray", *, threads: int = 1, render: bool = False) -> "VectorEnv":
        """Make one env for each of the seeds [run, env]."""

    def packable(self) -> bool:
        """Whether runs may share a process: stepping is cheap, and runs no code of the user's."""
        return False

    def user_modules(self) -> list[str]:
        """Modules outside rl_sweeps that define this env. They join the code fingerprint."""
        return []


class GymnasiumOption(EnvOption):
    """An env that Gymnasium defines. Where it publishes its model, a kernel samples from that."""

    @abstractmethod
    def registration(self) -> tuple[str, dict[str, Any]]:
        """The id and the arguments for `gymnasium.make`."""

    def make(self, *, render: bool = False) -> "gymnasium.Env":
        from rl_sweeps.envs.gym import make_env

        return make_env(*self.registration(), self.max_episode_steps, render)

    def describe(self) -> "EnvSpec":
        from rl_sweeps.envs.gym import describe_env

        with closing(self.make()) as env:
            return describe_env(env)

    def model(self) -> "Model":
        from rl_sweeps.envs.finite import read_model

        with closing(self.make()) as env:
            return read_model(env)

    def build(self, seeds: "np.ndarray", *, threads: int = 1, render: bool = False) -> "VectorEnv":
        from rl_sweeps.envs.finite import FiniteEnvs
        from rl_sweeps.envs.gym import GymEnvs

        if self.spec.has_model and not render:
            return FiniteEnvs(self.model(), self.spec.max_episode_steps, seeds)
        return GymEnvs(lambda: self.make(render=render), self.spec, seeds)

    def packable(self) -> bool:
        return self.spec.has_model

    def user_modules(self) -> list[str]:
        from rl_sweeps.envs.gym import defining_modules

        return defining_modules(self.registration()[0])


class GymOption(GymnasiumOption):
    KIND = "gym"

    id: str
    """Any Gymnasium id with discrete actions, or `module:Id` to import a module first."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Passed to `gymnasium.make`."""

    def registration(self) -> tuple[str, dict[str, Any]]:
        return self.id, self.kwargs


class ClassicOption(GymnasiumOption):
    KIND = "classic"

    id: Literal["CartPole-v1", "Acrobot-v1", "MountainCar-v0"]
    """The Gymnasium env whose dynamics are compiled."""

    def registration(self) -> tuple[str, dict[str, Any]]:
        return self.id, {}

    def build(self, seeds: "np.ndarray", *, threads: int = 1, render: bool = False) -> "VectorEnv":
        from rl_sweeps.envs.classic import ClassicEnvs

        if render:
            return super().build(seeds, render=True)
        return ClassicEnvs(self.id, self.spec, seeds)

    def packable(self) -> bool:
        return True


class FrozenLakeOption(GymnasiumOption):
    KIND = "frozen_lake"

    map: list[str]
    """Rows of S, F, H and G, or a text file of them. 65,536 cells at most."""
    slippery: bool = True
    """Two moves in three slip sideways."""

    @field_validator("map", mode="before")
    @classmethod
    def _as_clean_rows(cls, given: Any) -> list[str]:
        """A file is read now, so that editing it cannot change a queued run."""
        if isinstance(given, list):
            return clean_map(given)
        return read_map_file(Path(str(given)).expanduser())

    def registration(self) -> tuple[str, dict[str, Any]]:
        return "FrozenLake-v1", {"desc": self.map, "is_slippery": self.slippery}


class AtariOption(EnvOption):
    KIND = "atari"

    game: str
    """Any ALE game, such as `ms_pacman`."""
    sticky_actions: float = Field(default=0.25, ge=0, lt=1)
    """The chance that a frame repeats the previous action."""
    terminal_on_life_loss: bool = False
    """Stop bootstrapping at a lost life. The game plays on, and scores stay whole games."""
    noop_max: int = Field(default=0, ge=0, le=1000)
    """Start each game with up to this many idle frames."""
    full_action_space: bool = False
    """All 18 actions, in place of the game's own."""
    flicker: float = Field(default=0.0, ge=0, lt=1)
    """The chance that a frame is blanked, which makes the game partially observable."""
    reseed_steps: int = Field(default=30_000, ge=1)
    """An emulator is reseeded between games after this many steps; resuming replays as many."""

    @field_validator("game")
    @classmethod
    def _as_ale_spells_it(cls, game: str) -> str:
        from rl_sweeps.envs.atari import rom_name

        return rom_name(game)

    def describe(self) -> "EnvSpec":
        from rl_sweeps.envs.atari import describe

        return describe(self)

    def build(self, seeds: "np.ndarray", *, threads: int = 1, render: bool = False) -> "VectorEnv":
        from rl_sweeps.envs.atari import AtariEnvs

        return AtariEnvs(self, seeds, threads, render)
