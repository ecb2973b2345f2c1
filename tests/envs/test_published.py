"""Envs as their authors published them: wrappers, compound spaces, masks and reports."""

import itertools
import re
import shlex
import sys

import gymnasium
import numpy as np
import pytest
from env_helpers import built, gym, odd, played, resumed
from gymnasium import spaces
from helpers import ROOT, cli, config, trained

from rl_sweeps.envs.actions import Actions
from rl_sweeps.envs.episodes import play_episodes, step_limit
from rl_sweeps.envs.making import Blueprint
from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import find_runs

COMMANDS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/envs.md").read_text(), re.DOTALL)[0]


def evaluated(option, episodes, action=0, **options):
    def act(observations, _):
        return np.full(observations.shape[:2], action)

    return play_episodes(built(option), act, episodes, lambda: None, **options)


def test_wrappers_apply_innermost_first_with_their_arguments():
    stack = "{kind:gymnasium.wrappers:FrameStackObservation,stack_size:3}"
    timed = "gymnasium.wrappers:TimeAwareObservation"
    assert config(f"env=gym env.id=CartPole-v1 env.wrappers=[{timed},{stack}]").spec.shape == (15,)
    assert config(f"env=mountain_car env.wrappers=[{timed}]").spec.shape == (3,)
    with pytest.raises(UserError, match=r"FrameStackObservation in env\.wrappers.*stack_size"):
        config("env.wrappers=[gymnasium.wrappers:FrameStackObservation]")


def test_a_chosen_time_limit_counts_agent_steps():
    skip = {"kind": "gymnasium.wrappers:MaxAndSkipObservation", "skip": 4}
    option = gym("toy_envs:Counting-v0", {"wrappers": [skip], "max_episode_steps": 20})
    assert evaluated(option, 1).returns.item() == sum(range(81))


def test_a_wrapper_with_state_resumes_exactly(tmp_path):
    option = gym("CartPole-v1", {"wrappers": ["gymnasium.wrappers:NormalizeObservation"]})
    envs = built(option)
    played(envs, 90)
    fresh = resumed(envs, option, tmp_path)
    assert fresh.exact() and played(fresh, 40) == played(envs, 40)


def test_lists_become_tuples_where_an_env_wants_them():
    env = odd("Goal", goal=[1, 2], label=[[3], {"tuple": [4]}]).make().unwrapped
    assert (env.goal, env.label) == ((1, 2), [[3], (4,)])
    assert odd("Goal", size=[5, 6]).make().unwrapped.shape == (1, 5, 6)


def test_an_id_may_name_a_class():
    assert gym("odd_envs:Cue").spec.shape == (2,)


def test_each_part_is_stored_at_its_own_type_and_text_is_left_out():
    option = odd("SeeAndRead")
    observation = option.make().reset(seed=1)[0]
    frame = option.codec().encode(observation)
    fields = dict(zip(option.spec.parts, option.spec.frame.fields, strict=True))
    assert frame.nbytes == 8 * 8 * 3 + 8 + 8
    assert (fields["picture"].of(frame) == observation["picture"].transpose(2, 0, 1)).all()
    assert (fields["more.0"].of(frame), fields["more.1"].of(frame)) == (observation["more"][0], 2)
    assert "'more.2' is left out" in option.remarks()[0]


def test_a_task_that_needs_an_image_and_a_vector_is_solved():
    quick = "steps=2400 algo.learning_starts=100 algo.batch_size=32 algo.lr=3e-3"
    learner = trained(f"env=gym env.id=odd_envs:SeeAndRead-v0 {quick} network.hidden=[32,32]")
    assert learner.evaluate(50, "test", lambda: None).returns.mean() == 1


@pytest.mark.parametrize(
    ("space", "count"),
    [
        (spaces.MultiDiscrete([2, 3], start=[5, -1]), 6),
        (spaces.MultiBinary([2, 2]), 16),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Tuple([spaces.MultiBinary(2)])), 8),
    ],
)
def test_compound_actions_are_enumerated(space, count):
    actions = Actions(space, "Env")
    every = [actions(index) for index in range(actions.count)]
    assert all(action in space for action in every) and len(set(map(repr, every))) == count


def test_too_many_actions_are_refused():
    with pytest.raises(UserError, match="limit is 4,096"):
        Actions(spaces.MultiBinary(200), "Env")


@pytest.mark.parametrize(
    "mask",
    [[0, 0, 0, 1, 0, 1], np.array([[0, 0, 0], [1, 0, 1]]), ([0, 1], [1, 0, 1]), [0, 1, 1, 0, 1]],
)
def test_masks_of_compound_actions(mask):
    actions = Actions(spaces.MultiDiscrete([2, 3]), "Env")
    allowed = [actions(index).tolist() for index in np.flatnonzero(actions.legal(mask))]
    assert allowed == [[1, 0], [1, 2]]


def test_a_frame_ends_with_its_mask_which_may_be_empty_at_the_end():
    option = odd("Strict", discrete=True)
    frame = option.codec().encode(1, {"action_mask": np.int8([0, 1, 1, 0])})
    assert [field.of(frame).tolist() for field in option.spec.frame.fields] == [1, [0, 1, 1, 0]]
    assert option.codec().action(1) == 11
    assert played(built(odd("Scripted", script="last_mask")), 1)[0][3] == [True, True]


def test_taxi_alone_stays_unmasked():
    assert not config("env=taxi").spec.masked and config("env=gym env.id=Taxi-v4").spec.masked
    assert config("env=taxi").identity() != config("env=taxi env.action_mask=true").identity()


def test_success_and_named_numbers_are_averaged_over_episodes():
    option = odd("Cue", {"info_keys": ["cue", "typo"]})
    found = evaluated(option, 40, action=1).summary(0)
    assert 0.2 < found["success_rate"] == found["eval_return"] < 0.8
    envs, cues = built(option), []
    for _ in range(10):
        cues += envs.observations[0, :, 0].tolist()
        envs.step(np.ones((1, 2), int))
    expected = {"info_cue": np.mean(cues), "success_rate": np.mean(np.array(cues) > 0.5)}
    assert envs.take_metrics(0) == pytest.approx(expected) and envs.take_metrics(0) == {}
    assert "lack typo" in option.remarks()[0]


def test_an_endless_evaluation_is_cut_and_says_so():
    found = evaluated(odd("Endless"), 3, training_steps=60_000).summary(0)
    assert (found["eval_return"], found["eval_step_limit"]) == (1200, 1200)
    assert found["eval_cut_episodes"] == 3
    limited = evaluated(odd("Endless", {"max_episode_steps": 1500}), 1, training_steps=1).summary(0)
    assert limited == {"eval_return": 1500, "eval_returns": [1500]}
    assert [step_limit(30, 10), step_limit(100, 10**6), step_limit(1, 10**9)] == [1e3, 1e4, 1e5]


@pytest.mark.parametrize(
    ("game", "planes"),
    [("asterix", 4), ("breakout", 4), ("freeway", 7), ("seaquest", 10), ("space_invaders", 6)],
)
def test_minatar_plays_as_its_authors_env_does(game, planes, tmp_path):
    theirs = pytest.importorskip("minatar.gym").BaseEnv(game)
    option = config(f"env=minatar env.game={game}").env
    assert (option.spec.shape, option.spec.actions) == ((planes, 10, 10), 6)
    envs = built(option, envs=1)
    envs.state_dict(0)
    theirs.reset(seed=envs.episode_seeds.item())
    for action in itertools.islice(itertools.cycle([1, 5, 3, 4, 2]), 200):
        step, (seen, reward, over, *_) = envs.step(np.array([[action]])), theirs.step(action)
        assert (step.reached[0, 0] == seen.transpose(2, 0, 1)).all()
        assert (step.rewards.item(), step.ended.item()) == (reward, over)
        if over:
            break
    played(envs, 45)
    fresh = resumed(envs, option, tmp_path)
    assert fresh.exact() and played(fresh, 20) == played(envs, 20)


@pytest.mark.parametrize(
    ("env_id", "package", "extra"),
    [
        ("rl_sweeps.envs.minatar:MinAtar-v0", "minatar", "minatar"),
        ("LunarLander-v3", "Box2D", "box2d"),
    ],
)
def test_a_missing_extra_is_named(env_id, package, extra, monkeypatch):
    users = ("rl_sweeps.envs.minatar", gymnasium.envs.__name__ + ".box2d")
    for name in [name for name in sys.modules if name.startswith(users)]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(UserError, match=rf"pip install 'rl-sweeps\[{extra}\]'"):
        Blueprint(env_id).make()


@pytest.mark.slow
@pytest.mark.parametrize("line", COMMANDS.splitlines(), ids=lambda line: line.split()[3])
def test_the_manuals_commands_for_other_packages_train(line, tmp_path):
    if module := re.search(r"env.id=(\w+):", line):
        pytest.importorskip(module[1])
    brief = "steps=48 num_envs=2 algo.learning_starts=24 algo.batch_size=8 eval.episodes=1"
    quiet = "env.max_episode_steps=20 report=false wandb.mode=disabled"
    done = cli(["run", *shlex.split(f"{line} {brief} {quiet}")[2:]], tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert find_runs(tmp_path / "outputs")[0].result()["updates"] > 0
