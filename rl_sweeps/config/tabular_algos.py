"""The `algo` group's planners and tabular learners."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from rl_sweeps.config.algo import AlgoOption
from rl_sweeps.config.buffers import PrioritizedOption
from rl_sweeps.config.explorations import BoltzmannOption, ScheduledOption
from rl_sweeps.config.task import Task
from rl_sweeps.errors import UserError

if TYPE_CHECKING:
    from rl_sweeps.envs.base import EnvSpec
    from rl_sweeps.tabular.planning import Dynamics, Solution
    from rl_sweeps.tabular.replay import Replay
    from rl_sweeps.tabular.rules import Schedule
    from rl_sweeps.tabular.world import World
    from rl_sweeps.trainer import Policy, Trainer

MAX_TABLE_ENTRIES = 50_000_000
NEURAL_ONLY = ("steps", "num_envs", "precision", "capture", "device", "eval.epsilon")


def _world(config: Task) -> "World":
    from rl_sweeps.tabular.blackjack import blackjack_model, is_blackjack
    from rl_sweeps.tabular.world import World

    env, spec = config.env, config.spec
    if is_blackjack(env.described.blueprint):
        return World(spec, env.build, *blackjack_model(env.make().unwrapped))
    return World(spec, env.build, env.model() if spec.runs_on_model else None)


class TableAlgoOption(AlgoOption):
    def needs(self) -> dict[str, str]:
        return {
            "discrete states": f"{self.name} needs discrete states: try env=frozen_lake_4x4",
            "table": f"{self.name} keeps its values in a table: choose network=table",
        }

    def check(self, config: Task, spec: "EnvSpec") -> None:
        if (entries := (spec.states or 0) * spec.actions) > MAX_TABLE_ENTRIES:
            raise UserError(
                f"A table for this env would have {entries:,} entries, and the limit "
                f"is {MAX_TABLE_ENTRIES:,}. Use fewer states."
            )

    def memory_bytes(self, config: Task, spec: "EnvSpec") -> int:
        episode = 32 * spec.max_episode_steps
        replay = (72 + spec.masked * spec.actions) * config.replay_slots
        return 32 * (spec.states or 0) * spec.actions + replay + episode

    def max_pack(self, config: Task, spec: "EnvSpec") -> int:
        return 16 if config.env.packable() else 1

    def load_policy(self, config: Task, path: Path) -> "Policy":
        from safetensors.numpy import load_file

        from rl_sweeps.tabular.policy import TablePolicy

        arrays, shape = load_file(path), (config.spec.states, config.spec.actions)
        if "action_values" not in arrays:  # A plan in format 1 has only its states' values.
            planner = self.build(config, [config.seed], 1)
            arrays = arrays if planner.start_from(arrays) else planner.policy_arrays(0)
        if getattr(arrays.get("action_values"), "shape", None) != shape:
            raise UserError(
                f"{path} is no table for {shape[0]} states and {shape[1]} actions. "
                "Restore the env that it was trained on."
            )
        return TablePolicy(arrays["action_values"], arrays.get("legal"))


class PlannerOption(TableAlgoOption):
    FAMILY = "planning"
    UNUSED = (*NEURAL_ONLY, "episodes", "schedule_steps", "eval.every_steps", "log.rows")

    max_iterations: int = Field(default=1_000_000, ge=1)
    """Planning that has not converged by then stops with a message."""

    def needs(self) -> dict[str, str]:
        reason = f"{self.name} plans over the env's model, and this env publishes none"
        return super().needs() | {"model": f"{reason}: choose a learner, such as q_learning"}

    def build(self, config: Task, seeds: Sequence[int], threads: int) -> "Trainer":
        from rl_sweeps.tabular.planner import Planner

        world = _world(config)
        return Planner(world, seeds, world.model or config.env.model(), self.gamma, self.solve)

    @abstractmethod
    def solve(self, dynamics: "Dynamics") -> "Solution": ...


class ValueIterationOption(PlannerOption):
    KIND = "value_iteration"

    threshold: float = Field(default=1e-10, gt=0)
    """Stop when a sweep changes no value by more than this."""

    def solve(self, dynamics: "Dynamics") -> "Solution":
        from rl_sweeps.tabular.planning import value_iteration

        return value_iteration(dynamics, self.gamma, self.max_iterations, self.threshold)


class PolicyIterationOption(PlannerOption):
    KIND = "policy_iteration"

    def solve(self, dynamics: "Dynamics") -> "Solution":
        from rl_sweeps.tabular.planning import policy_iteration

        return policy_iteration(dynamics, self.gamma, self.max_iterations)


class TabularLearnerOption(TableAlgoOption):
    FAMILY = "tabular"
    UNUSED = (*NEURAL_ONLY, "exploration.decay_steps", "buffer.beta_steps")

    def provides(self) -> set[str]:
        return {"action values"}

    def needs(self) -> dict[str, str]:
        rules = "choose exploration=epsilon_greedy or boltzmann"
        return super().needs() | {
            "exploration": f"{self.name} has to explore: {rules}",
            "compiled exploration": f"a table has no layers to explore with: {rules}",
            "compiled buffer": "a table replays through buffer=uniform or buffer=per only",
        }

    def check(self, config: Task, spec: "EnvSpec") -> None:
        super().check(config, spec)
        if config.episodes is None:
            raise UserError(f"{self.name} needs a budget: set episodes=N.")

    def build(self, config: Task, seeds: Sequence[int], threads: int) -> "Trainer":
        from rl_sweeps.tabular.learner import TabularLearner
        from rl_sweeps.tabular.rules import Rules

        exploration, buffer, episodes = config.exploration, config.buffer, config.horizon
        assert isinstance(exploration, ScheduledOption)
        span = float(exploration.decay_span(episodes))
        rules = Rules(
            method=self.method(),
            gamma=self.gamma,
            n_step=buffer.n_step,
            boltzmann=isinstance(exploration, BoltzmannOption),
            exploring=(*exploration.endpoints(), span, exploration.schedule == "exponential"),
            alpha=self.step_sizes(episodes),
        )
        if isinstance(buffer, PrioritizedOption):
            beta = buffer.beta, 1.0, float(episodes), False
            rules = rules._replace(beta=beta, priority_alpha=buffer.alpha, priority_eps=buffer.eps)
        replays = [self.build_replay(config) for _ in seeds]
        return TabularLearner(_world(config), seeds, config.budget, rules, replays)

    @abstractmethod
    def method(self) -> int:
        """One of the constants in `tabular.rules`."""

    def step_sizes(self, episodes: int) -> "Schedule":
        from rl_sweeps.tabular.rules import ALWAYS_ONE

        return ALWAYS_ONE

    def build_replay(self, config: Task) -> "Replay | None":
        return None


class MonteCarloOption(TabularLearnerOption):
    KIND = "monte_carlo"

    visits: Literal["first", "every"] = "first"
    """Which visits of an episode to a state and action join its average return."""

    def method(self) -> int:
        from rl_sweeps.tabular.rules import EVERY_VISIT, FIRST_VISIT

        return FIRST_VISIT if self.visits == "first" else EVERY_VISIT


class TemporalDifferenceOption(TabularLearnerOption):
    lr: float = Field(default=0.7, gt=0, le=1)
    """The first step size, alpha."""
    final_lr: float = Field(default=0.01, gt=0, le=1)
    """Alpha in the last episode."""
    lr_schedule: Literal["linear", "exponential"] = "linear"
    """The shape of alpha's decay."""

    def provides(self) -> set[str]:
        return super().provides() | {"n-step targets"}

    def follows_budget(self) -> bool:
        return self.lr != self.final_lr

    def step_sizes(self, episodes: int) -> "Schedule":
        return self.lr, self.final_lr, float(episodes), self.lr_schedule == "exponential"


class SarsaOption(TemporalDifferenceOption):
    KIND = "sarsa"

    def method(self) -> int:
        from rl_sweeps.tabular.rules import SARSA

        return SARSA


class QLearningOption(TemporalDifferenceOption):
    KIND = "q_learning"

    batch_size: int = Field(default=4, ge=1, le=65_536)
    """With a replay buffer, the steps replayed after each real one."""

    def provides(self) -> set[str]:
        return super().provides() | {"off-policy updates"}

    def method(self) -> int:
        from rl_sweeps.tabular.rules import Q_LEARNING

        return Q_LEARNING

    def build_replay(self, config: Task) -> "Replay | None":
        from rl_sweeps.tabular.replay import empty_replay

        if not config.replay_slots:
            return None
        prioritized = isinstance(config.buffer, PrioritizedOption)
        mask_size = config.spec.masked * config.spec.actions
        return empty_replay(config.replay_slots, self.batch_size, prioritized, mask_size)
