"""Envs that are right by Gymnasium's rules, in ways that few are."""

from contextlib import closing
from copy import deepcopy
from types import ModuleType

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from helpers import config, train_here

from rl_sweeps.envs.actions import Actions
from rl_sweeps.envs.shared import words_in
from rl_sweeps.envs.snapshot import Namespace
from rl_sweeps.envs.spaces import parts_of
from rl_sweeps.envs.writers import Misfit

TWO, BITS = spaces.Discrete(2), spaces.MultiBinary(2)


def flags(*values):
    return np.array(values, np.int8)


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.Dict(x=TWO, y=BITS), {"y": flags(2, 0), "x": flags(0, 1)}),
        (spaces.Tuple((TWO, BITS)), (None, flags(1, 2))),
        (spaces.Tuple((TWO, spaces.MultiDiscrete([2, 2]))), (flags(1, 0), (flags(0, 1),) * 2)),
        (spaces.MultiDiscrete([[2, 3]]), ((flags(0, 1), flags(1, 0, 1)),)),
    ],
)
def test_a_nested_mask_allows_what_gymnasium_samples_from_it(space, mask):
    actions = Actions(space, "Env")
    space.seed(0)
    allowed = [actions(index) for index in np.flatnonzero(actions.legal(mask))]
    sampled = [space.sample(mask) for _ in range(60)]
    as_sets = [{tuple(spaces.flatten(space, one)) for one in some} for some in (allowed, sampled)]
    assert as_sets[0] == as_sets[1]


def test_a_mask_that_lacks_an_entry_is_refused():
    with pytest.raises(Misfit, match="one mask for each entry"):
        Actions(spaces.Dict(x=TWO, y=TWO), "Env").legal({"x": flags(0, 1)})


def test_an_empty_entry_is_left_out():
    space = spaces.Dict(goals=spaces.Box(0, 1, (0,)), picture=spaces.Box(0, 1, (4, 4, 2)))
    parts, left_out = parts_of(space, None)
    assert len(parts) == 1 and [leaf.name for leaf in left_out] == ["goals"]


def test_gymnasiums_own_time_limit_argument_is_honoured():
    lake = config("env=gym env.id=FrozenLake-v1 env.kwargs.max_episode_steps=7")
    assert lake.spec.max_episode_steps == 7


def test_a_library_built_on_torch_draws_from_the_envs_own_generator(tmp_path):
    module = ModuleType("lab")
    module.__file__ = str(tmp_path / "lab.py")
    (tmp_path / "lab.py").write_text("from torchvision import transforms")
    assert "torch" in words_in({"lab": Namespace(module, None)})


class WillNotClose(gymnasium.Wrapper):
    def close(self):
        raise AttributeError("no viewer")


def test_an_env_that_fails_to_close_keeps_its_score(tmp_path):
    words = f"env=frozen_lake_4x4 env.wrappers=[{__name__}:WillNotClose] algo=sarsa episodes=2"
    with pytest.warns(UserWarning, match="no viewer"):
        (folder,) = train_here(f"{words} eval.episodes=1", tmp_path)
    assert folder.is_finished()


class LateCounter(gymnasium.Wrapper):
    """It counts in its class, but only once it is older than a survey's envs get."""

    count = age = 0

    def step(self, action):
        self.age += 1
        LateCounter.count += self.age > 100
        observation, _, *rest = super().step(action)
        return observation, float(LateCounter.count), *rest


def test_evaluating_along_the_way_does_not_change_what_training_shares(tmp_path):
    words = f"env=frozen_lake_4x4 env.wrappers=[{__name__}:LateCounter] algo=sarsa episodes=40"
    (plain,) = train_here(f"{words} log.rows=2 eval.episodes=0", tmp_path)
    (evaluated,) = train_here(
        f"{words} log.rows=2 eval.episodes=0 eval.every_steps=1 eval.periodic_episodes=60", tmp_path
    )
    assert plain.result()["train_return"] == evaluated.result()["train_return"] > 0


class OneWay(gymnasium.Wrapper):
    """It allows the first action at the start, and only the second from then on."""

    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": flags(1, 0)}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": flags(0, 1)}


def test_a_masked_envs_history_is_replayed_under_its_first_masks():
    option = config(f"env=cartpole env.wrappers=[{__name__}:OneWay]").env
    seeds = np.array([[3]], np.uint64)
    with closing(option.build(seeds)) as envs:
        for action in (0, 1):
            envs.step(np.array([[action]]))
        saved = deepcopy(envs.state_dict(0))
    with closing(option.build(seeds)) as envs:
        for name in ("observations", "streams", "episode_seeds", "checksums"):
            getattr(envs, name)[0] = saved[name]
        envs.load_state_dict(0, saved)
        assert envs.exact()
