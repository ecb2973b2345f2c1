import numpy as np
import pytest
from helpers import TINY, config, toy, trained

from rl_sweeps.envs.episodes import Scoreboard, count_episode, play_episodes
from rl_sweeps.seeding import derive_seeds


@pytest.mark.parametrize(
    ("space", "kind", "shape"),
    [
        ("rgb", "image", (3, 40, 48)),
        ("small", "image", (2, 7, 7)),
        ("dict", "vector", (5,)),
        ("tuple", "discrete", ()),
    ],
)
def test_a_users_observations_train(space, kind, shape):
    overrides = f"{toy('Showing')} env.kwargs.space={space} {TINY}"
    spec = config(overrides).spec
    assert (spec.observation, spec.shape) == (kind, shape)
    learner = trained(overrides)
    assert learner.updates == 10
    assert not learner.diverged()


def test_evaluation_gives_each_env_a_fixed_share():
    option, seeds = (
        config(f"{toy('Counting')} env.kwargs.longest=30").env,
        derive_seeds([0], "test", 3),
    )

    def play(some_seeds, episodes):
        def act(observations, _):
            return np.zeros(observations.shape[:2], np.int64)

        return (
            play_episodes(option.build(some_seeds), act, episodes, lambda: None).returns[0].tolist()
        )

    alone = [play(seeds[:, [env]], share) for env, share in enumerate((3, 2, 2))]
    assert sorted(play(seeds, 7)) == sorted(score for scores in alone for score in scores)


def test_the_training_return_is_of_the_last_hundred_episodes():
    board = Scoreboard(1, 1)
    assert board.recent_return(0) is None
    for score in range(150):
        count_episode(board.tallies[0], float(score), 2.0)
    assert board.recent_return(0) == 99.5
    assert board.take_metrics(0) == {"episodes": 150, "train_return": 74.5, "episode_length": 2}
    assert board.take_metrics(0) == {"episodes": 150}


def test_neighbouring_seeds_share_no_env_seed():
    seeds = [derive_seeds([0, 1], purpose, 256) for purpose in ("envs", "final evaluation")]
    assert len(np.unique(seeds)) == 4 * 256
