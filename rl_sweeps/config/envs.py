"""The `env` group."""

import re
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, SerializationInfo, field_validator, model_serializer

from rl_sweeps.config.option import Option
from rl_sweeps.envs.lake_map import clean_map, read_map_file

if TYPE_CHECKING:
    import gymnasium
    import numpy as np

    from rl_sweeps.envs.atari import Rules
    from rl_sweeps.envs.base import EnvSpec, VectorEnv
    from rl_sweeps.envs.codec import Codec
    from rl_sweeps.envs.described import Described
    from rl_sweeps.envs.finite import Model
    from rl_sweeps.envs.making import Blueprint

_DESCRIBED: dict[str, "Described"] = {}  # describing an env means making one


def forget_envs() -> None:
    """A script or a notebook may have defined an env anew since its last launch."""
    if _DESCRIBED:
        from rl_sweeps.envs.shared import Loan

        Loan.end_any()
        _DESCRIBED.clear()


def as_in_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    """The `env` of a config in format 1, such that it plays as it did when it was stored."""
    if settings.get("kind") == "gym":
        return settings | {"format_1": True}
    return settings | ({"format_1": True} if settings.get("noop_max") else {})


class EnvOption(Option):
    """What is not overridden goes through Gymnasium, to the env that `blueprint` gives."""

    max_episode_steps: int | None = Field(default=None, ge=1, le=10_000_000)
    """The time limit in agent steps. null takes the env's own, or 100,000 if it has none."""
    format_1: bool = False
    """Set on runs stored in format 1, which go on reading the env by the rules of that time."""

    @model_serializer(mode="wrap")
    def _keep_folder_names(self, dump: Any, info: SerializationInfo) -> dict[str, Any]:
        """A folder is named after what differs from the defaults, and these came later."""
        settings = dump(self)
        if info.exclude_defaults:
            settings.pop("format_1", None)
            if self.name == "taxi" and settings.get("action_mask") is False:
                del settings["action_mask"]
        return settings

    @abstractmethod
    def blueprint(self) -> "Blueprint": ...

    def believes_bounds(self) -> bool:
        """Whether the declared bounds scale the inputs, with no play to check them."""
        return self.format_1

    @property
    def described(self) -> "Described":
        if (key := repr(self)) not in _DESCRIBED:
            from rl_sweeps.envs.described import Described

            _DESCRIBED[key] = Described(self.blueprint(), self.believes_bounds())
        return _DESCRIBED[key]

    @property
    def spec(self) -> "EnvSpec":
        """Raises `UserError` if the env cannot be used."""
        return self.described.spec

    def codec(self) -> "Codec":
        """From the env's own observations to frames, and from numbers to its own actions."""
        return self.described.codec

    def remarks(self) -> list[str]:
        """What was decided about this env that the user may wish to overrule."""
        return self.described.glance.remarks

    def make(self, *, render: bool = False) -> "gymnasium.Env":
        return self.described.blueprint.make(render=render)

    def model(self) -> "Model":
        """Only where the spec says that there is one."""
        from rl_sweeps.envs.finite import Model

        return Model.of(*self.described.table())

    def build(
        self, seeds: "np.ndarray", *, threads: int = 1, render: bool = False, packed: bool = False
    ) -> "VectorEnv":
        """One env for each of the seeds [run, env]. `packed`: other runs have envs here too."""
        from rl_sweeps.envs.finite import FiniteEnvs
        from rl_sweeps.envs.gym import GymEnvs

        if self.spec.runs_on_model and not (render or self.spec.masked):
            return FiniteEnvs(self.model(), self.spec, seeds)
        return GymEnvs(self.described, seeds, threads, render, packed)

    def uses_threads(self) -> bool:
        """Whether stepping is so slow that more cores would speed it up."""
        return self.described.is_slow

    def packable(self) -> bool:
        """Whether runs gain from sharing a process."""
        return not self.uses_threads()

    def user_modules(self) -> list[str]:
        """Modules outside rl_sweeps that define this env. They join the code fingerprint."""
        ours = ("ale_py", "gymnasium", "rl_sweeps")
        return [
            name for name in self.described.blueprint.modules if name.partition(".")[0] not in ours
        ]


class GymnasiumOption(EnvOption):
    """An env that Gymnasium makes, and that wrappers can therefore change."""

    wrappers: list[dict[str, Any]] = Field(default_factory=list)
    """Innermost first. Each is `module:Class`, or `{kind: module:Class, argument: value}`."""
    channels: Literal["first", "last"] | None = None
    """Which axis of an image holds its channels. null goes by the shape, and the plan says how."""
    action_mask: bool | None = None
    """Whether to honour `info["action_mask"]`. null does if the first steps give one."""
    info_keys: list[str] = Field(default_factory=list)
    """Numbers in `info` to log, each as its last value in an episode."""
    make_seed: int = Field(default=0, ge=0, lt=2**32)
    """Seeds what making the env draws, such as a random map. All of a sweep's seeds share it."""
    isolate: bool | None = None
    """true gives a run's envs a process of their own, and false never forks. null decides."""

    @field_validator("wrappers", mode="before")
    @classmethod
    def _as_kinds_with_arguments(cls, given: Any) -> Any:
        entries = given if isinstance(given, list) else [given]
        entries = [entry if isinstance(entry, dict) else {"kind": entry} for entry in entries]
        if not all(":" in str(entry.get("kind")) for entry in entries):
            raise ValueError("each should be module:Class, or {kind:module:Class,argument:value}")
        return entries

    @abstractmethod
    def registration(self) -> tuple[str, dict[str, Any]]:
        """The id and the arguments for `gymnasium.make`."""

    def blueprint(self) -> "Blueprint":
        from rl_sweeps.envs.making import Blueprint

        settings = self.model_dump(include=set(GymnasiumOption.model_fields) - {"name", "kind"})
        if self.format_1:
            settings["action_mask"] = False
        return Blueprint(*self.registration(), **settings)


class GymOption(GymnasiumOption):
    KIND = "gym"

    id: str
    """Any Gymnasium id with discrete actions, or `module:Id` to import a module first."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Passed to `gymnasium.make`. `{tuple: [1, 2]}` is a tuple."""

    def registration(self) -> tuple[str, dict[str, Any]]:
        return self.id, self.kwargs


class ClassicOption(GymnasiumOption):
    KIND = "classic"

    id: Literal["CartPole-v1", "Acrobot-v1", "MountainCar-v0"]
    """The Gymnasium env whose dynamics are compiled. With wrappers, Gymnasium plays it."""

    def registration(self) -> tuple[str, dict[str, Any]]:
        return self.id, {}

    def believes_bounds(self) -> bool:
        return not self.wrappers

    def build(self, seeds: "np.ndarray", *, render: bool = False, **where: Any) -> "VectorEnv":
        from rl_sweeps.envs.classic import ClassicEnvs

        if render or self.wrappers or self.action_mask:
            return super().build(seeds, render=render, **where)
        return ClassicEnvs(self.id, self.spec, seeds)


class MinAtarOption(GymnasiumOption):
    KIND = "minatar"

    game: Literal["asterix", "breakout", "freeway", "seaquest", "space_invaders"]
    """One of the five games."""
    channels: Literal["first", "last"] | None = "last"
    """The games give their channels last."""
    sticky_actions: float = Field(default=0.1, ge=0, lt=1)
    """The chance that a step repeats the previous action."""
    difficulty_ramping: bool = True
    """The games that can grow harder within an episode do."""
    full_action_space: bool = True
    """All 6 actions, as in the published results, in place of the game's own."""

    @field_validator("game", mode="before")
    @classmethod
    def _in_any_spelling(cls, game: Any) -> str:
        return re.sub(r"space[\W_]*", "space_", str(game).lower())

    def registration(self) -> tuple[str, dict[str, Any]]:
        settings = {"game", "sticky_actions", "difficulty_ramping", "full_action_space"}
        name = "Freeway" if self.game == "freeway" else ""
        return f"rl_sweeps.envs.minatar:MinAtar{name}-v0", self.model_dump(include=settings)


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
    observation: Literal["screen", "ram"] = "screen"
    """`ram` is the console's 128 bytes of memory."""
    sticky_actions: float = Field(default=0.25, ge=0, lt=1)
    """The chance that a frame repeats the previous action."""
    terminal_on_life_loss: bool = False
    """Stop bootstrapping at a lost life. The game plays on, and scores stay whole games."""
    noop_max: int = Field(default=0, ge=0, le=1000)
    """Start each game with 0 to this many idle frames."""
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

    def _rules(self) -> "Rules":
        from rl_sweeps.envs.atari import TIME_LIMIT, Rules

        return Rules(**self.model_dump(include=set(Rules._fields)))._replace(
            max_episode_steps=self.max_episode_steps or TIME_LIMIT,
            noop_max=max(0, self.noop_max - self.format_1),  # Format 1 never drew the most.
        )

    def blueprint(self) -> "Blueprint":
        """Of the game's memory. Its screen never goes through Gymnasium."""
        from rl_sweeps.envs.making import Blueprint

        rules = self._rules()
        name = "rl_sweeps.envs.atari_ram:AtariRam-v0"
        return Blueprint(name, {"rules": rules}, max_episode_steps=rules.max_episode_steps)

    @property
    def spec(self) -> "EnvSpec":
        from rl_sweeps.envs.atari import describe

        return super().spec if self.observation == "ram" else describe(self._rules())

    def codec(self) -> "Codec":
        from rl_sweeps.envs.atari import screen_codec

        return super().codec() if self.observation == "ram" else screen_codec(self._rules())

    def build(
        self, seeds: "np.ndarray", *, threads: int = 1, render: bool = False, packed: bool = False
    ) -> "VectorEnv":
        from rl_sweeps.envs.atari import AtariEnvs

        if self.observation == "ram":
            return super().build(seeds, threads=threads, render=render, packed=packed)
        return AtariEnvs(self._rules(), seeds, threads, render)

    def believes_bounds(self) -> bool:
        return True

    def remarks(self) -> list[str]:
        return []

    def uses_threads(self) -> bool:
        return True

    def user_modules(self) -> list[str]:
        return []
