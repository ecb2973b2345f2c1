"""The `env` group."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, field_validator

from rl_sweeps.config.option import Option

if TYPE_CHECKING:
    import gymnasium
    import numpy as np

    from rl_sweeps.envs.base import EnvSpec, VectorEnv


class EnvOption(Option):
    max_episode_steps: int | None = Field(None, ge=1, le=10_000_000)
    """The time limit in agent steps. null takes the env's own, or 100,000 if it has none."""

    @abstractmethod
    def spec(self) -> "EnvSpec":
        """Describe the env, raising `UserError` if it cannot be used. Cached by the planner."""

    @abstractmethod
    def build(self, seeds: "np.ndarray", *, threads: int = 1, render: bool = False) -> "VectorEnv":
        """Make one env for each of the seeds [run, env]."""

    def packable(self) -> bool:
        """Whether runs may share a process: stepping is cheap, and runs no code of the user's."""
        return False

    def user_modules(self) -> list[str]:
        """Modules outside rl_sweeps that define this env. They join the code fingerprint."""
        return []

    def label(self) -> str:
        """The env's name in folder names and reports."""
        return self.name


class GymOption(EnvOption):
    KIND = "gym"

    id: str
    """Any Gymnasium id with discrete actions, or `module:Id` to import a module first."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Passed to `gymnasium.make`."""

    def make(self, *, render: bool = False) -> "gymnasium.Env":
        from rl_sweeps.envs.gym import make_env

        return make_env(self.id, self.kwargs, self.max_episode_steps, render)

    def spec(self) -> "EnvSpec":
        from rl_sweeps.envs.gym import describe_env

        with self.make() as env:
            return describe_env(env)

    def build(self, seeds: "np.ndarray", *, threads: int = 1, render: bool = False) -> "VectorEnv":
        from rl_sweeps.envs.gym import GymEnvs

        return GymEnvs(lambda: self.make(render=render), seeds)

    def user_modules(self) -> list[str]:
        from rl_sweeps.envs.gym import defining_modules

        return defining_modules(self.id)

    def label(self) -> str:
        return self.id.rpartition(":")[2] if self.name == "gym" else self.name


class ClassicOption(EnvOption):
    KIND = "classic"

    id: Literal["CartPole-v1", "Acrobot-v1", "MountainCar-v0"]
    """The Gymnasium env whose dynamics are compiled."""

    def _in_gymnasium(self) -> GymOption:
        return GymOption(**self.model_dump())

    def spec(self) -> "EnvSpec":
        return self._in_gymnasium().spec()

    def build(self, seeds: "np.ndarray", *, threads: int = 1, render: bool = False) -> "VectorEnv":
        from rl_sweeps.envs.classic import ClassicEnvs

        if render:
            return self._in_gymnasium().build(seeds, render=True)
        return ClassicEnvs(self.id, self.spec(), seeds)

    def packable(self) -> bool:
        return True


class AtariOption(EnvOption):
    KIND = "atari"

    game: str
    """Any ALE game, such as `ms_pacman`."""
    sticky_actions: float = Field(0.25, ge=0, lt=1)
    """The chance that a frame repeats the previous action."""
    terminal_on_life_loss: bool = False
    """Stop bootstrapping at a lost life. The game plays on, and scores stay whole games."""
    noop_max: int = Field(0, ge=0, le=1000)
    """Start each game with up to this many idle frames."""
    full_action_space: bool = False
    """All 18 actions, in place of the game's own."""
    flicker: float = Field(0.0, ge=0, lt=1)
    """The chance that a frame is blanked, which makes the game partially observable."""
    reseed_steps: int = Field(30_000, ge=1)
    """An emulator is reseeded between games after this many steps; resuming replays as many."""

    @field_validator("game")
    @classmethod
    def _as_ale_spells_it(cls, game: str) -> str:
        from rl_sweeps.envs.atari import rom_name

        return rom_name(game)

    def spec(self) -> "EnvSpec":
        from rl_sweeps.envs.atari import describe

        return describe(self)

    def build(self, seeds: "np.ndarray", *, threads: int = 1, render: bool = False) -> "VectorEnv":
        from rl_sweeps.envs.atari import AtariEnvs

        return AtariEnvs(self, seeds, threads, render)

    def label(self) -> str:
        return self.game
