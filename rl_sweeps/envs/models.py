"""Envs that publish their transition table, as Gymnasium's toy-text envs do."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs import toy_text

from rl_sweeps.envs.base import Grid
from rl_sweeps.envs.making import TRANSPARENT_WRAPPERS, layers
from rl_sweeps.errors import UserError

TRIAL_STEPS = 300


def publishes_table(env: gymnasium.Env) -> bool:
    """Whether it has `P` and `initial_state_distrib`, and no wrapper could change them."""
    *wrappers, inner = layers(env)
    return (
        all(type(wrapper) in TRANSPARENT_WRAPPERS for wrapper in wrappers)
        and all(
            isinstance(space, gymnasium.spaces.Discrete) and not space.start
            for space in (env.observation_space, env.action_space)
        )
        and hasattr(inner, "P")
        and hasattr(inner, "initial_state_distrib")
        and not getattr(inner, "fickle_passenger", False)  # Taxi does this outside its table.
    )


def is_its_table(env: Any) -> bool:
    """Whether Gymnasium's own code plays the table. No trial could show that of any other code."""
    methods = env.unwrapped.step, env.unwrapped.reset
    homes = [getattr(method, "__globals__", {}).get("__name__", "") for method in methods]
    is_fixed = type(vars(env.unwrapped).get("P")) is dict
    return is_fixed and all(home.startswith(f"{toy_text.__name__}.") for home in homes)


def agrees_with_table(env: Any, every_pair: bool) -> bool:
    """Whether trial steps do. Where the state is kept in `s`, every state is put to the trial."""
    inner, count = env.unwrapped, env.action_space.n
    state = env.reset(seed=0)[0]
    trials: list[Any] = [
        (None, a) for a in np.random.default_rng(0).integers(count, size=TRIAL_STEPS)
    ]
    if every_pair and getattr(inner, "s", None) == state:
        trials += np.ndindex(env.observation_space.n, count)
    for place, action in trials:
        if place is not None:
            state = inner.s = place
        if all(outcome[1] == state and outcome[3] for outcome in inner.P[state][action]) and place:
            continue  # Episodes end on entering this state, so nobody acts in it.
        reached, reward, terminated, truncated, _ = env.step(int(action))
        if (reached, reward, terminated) not in [tuple(o[1:]) for o in inner.P[state][action]]:
            return False
        state = env.reset()[0] if terminated or truncated else reached
    return True


def read_table(env: Any, masked: bool) -> tuple[list[list[tuple]], np.ndarray, np.ndarray]:
    """The arguments of `Model.of`, checked: kernels index with them, and check nothing."""
    inner = env.unwrapped
    shape = states, _ = int(env.observation_space.n), int(env.action_space.n)
    pairs = [list(inner.P[state][action]) for state, action in np.ndindex(shape)]
    start = np.asarray(inner.initial_state_distrib, float)
    for pair, outcomes in enumerate(pairs):
        total = sum(outcome[0] for outcome in outcomes)
        if abs(total - 1) > 1e-4 or not all(0 <= outcome[1] < states for outcome in outcomes):
            state, action = divmod(pair, shape[1])
            raise UserError(
                f"{env.spec.id} has P[{state}][{action}] = {outcomes}. The probabilities must sum "
                f"to 1, and the next states must lie in {env.observation_space}."
            )
    if start.shape != (states,) or not abs(start.sum() - 1) < 1e-4:
        raise UserError(
            f"{env.spec.id}'s initial_state_distrib must be {states} probabilities that sum to 1."
        )
    legal = [inner.action_mask(state) for state in range(states)] if masked else np.ones(shape)
    return pairs, start, np.array(legal, bool)


def grid_of(env: Any) -> Grid | None:
    """None where a wrapper or a subclass has made the states something other than the cells."""
    inner, grid = env.unwrapped, None
    if isinstance(inner, toy_text.FrozenLakeEnv):
        rows = tuple(row.tobytes().decode() for row in np.asarray(inner.desc))
        grid = Grid(rows, ((-1, 0), (0, 1), (1, 0), (0, -1)))
    elif isinstance(inner, toy_text.CliffWalkingEnv):
        grid = Grid((*["F" * 12] * 3, f"S{'H' * 10}G"), ((0, -1), (1, 0), (0, 1), (-1, 0)))
    sizes = [getattr(space, "n", None) for space in (env.observation_space, env.action_space)]
    return grid if grid and sizes == [len("".join(grid.cells)), len(grid.moves)] else None
