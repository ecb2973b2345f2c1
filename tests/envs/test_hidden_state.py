"""Global generators, and state that outlives an episode."""

import os
import random
import sys
import types
from collections import defaultdict, deque
from contextlib import closing

import numpy as np
import odd_envs
import pytest
from env_helpers import built, gym, odd, played, resumed
from helpers import TINY, outcome, planned, rows, train_here

from rl_sweeps.envs import action_log
from rl_sweeps.envs.shared import Loan
from rl_sweeps.envs.snapshot import Watch
from rl_sweeps.envs.team import Team
from rl_sweeps.errors import Unpackable, UserError
from rl_sweeps.sweeps.worker import train


@pytest.fixture(autouse=True)
def _no_loan_is_left_open(monkeypatch):
    monkeypatch.setattr(Loan, "_latest", None)
    monkeypatch.setattr(odd_envs, "resets_of_module", 0)
    monkeypatch.setattr(odd_envs.Ripening, "resets_of_class", 0)


SOURCES = ["numpy", "normal", "python", "gauss", "own", "plain", "fresh", "fresh_plain"]
SLOW = 6e-4


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_of_randomness_is_seeded_and_resumed(source, tmp_path):
    option = odd("Drawing", source=source)
    assert not option.described.shares_state
    alone, pack = built(option), built(option, seeds=(1, 0))
    maps, noise = pack.observations.reshape(4, 2).T
    assert (len(set(maps)), len(set(noise))) == (1, 4)
    assert played(alone, 30) == played(pack, 30, run=1)
    fresh = resumed(alone, option, tmp_path)
    assert fresh.exact() and played(fresh, 30) == played(alone, 30)


def test_torchs_generator_is_seeded_too(tmp_path, monkeypatch):
    (tmp_path / "torch_env.py").write_text(
        "import gymnasium, odd_envs, torch\n"
        "class Env(odd_envs.Drawing):\n"
        "    def draw(self): return torch.rand(()).item()\n"
        "gymnasium.register('Torch-v0', Env)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    option = gym("torch_env:Torch-v0", source=None)
    assert played(built(option), 9) == played(built(option, seeds=(1, 0)), 9, run=1)


def test_the_processs_own_generators_are_left_as_found():
    def draws(between):
        np.random.seed(5), random.seed(5), np.random.normal(), random.gauss()
        between()
        return np.random.normal(), np.random.rand(), random.gauss(), random.random()

    def play():
        for source in ("normal", "gauss"):
            played(built(odd("Drawing", source=source)), 3)

    assert draws(play) == draws(lambda: None)
    assert np.random.default_rng().random() != np.random.default_rng().random()


def test_a_random_map_follows_make_seed():
    def cells(seed):
        return gym("FrozenLake-v1", {"make_seed": seed}, map_name=None).make().unwrapped.desc

    assert (cells(0) == cells(0)).all() and (cells(0) != cells(1)).any()


@pytest.mark.parametrize("place", ["instance", "list", "hidden", "class", "module", "slots"])
@pytest.mark.parametrize(("steps", "quick"), [(10, 0), (50, 0), (50, 20)])
def test_state_across_episodes_resumes_exactly(place, steps, quick, tmp_path, monkeypatch):
    monkeypatch.setattr(action_log, "QUICK_SECONDS", quick)
    option = odd("Ripening", place=place)
    with closing(built(option)) as envs:
        played(envs, steps)
        with closing(resumed(envs, option, tmp_path)) as fresh:
            shown = played(fresh, 40)
            assert fresh.exact() and shown == played(envs, 40) and shown[-1][2] == [5, 5]


@pytest.mark.parametrize("place", ["class", "module"])
def test_shared_state_reaches_no_other_run_and_no_evaluation(place):
    option = odd("Ripening", place=place)
    with closing(built(option)) as alone:
        shown = played(alone, 30)
        with closing(built(option, seeds=(1, 0))) as pack, closing(built(option)) as evaluation:
            assert shown == played(pack, 30, run=1) == played(evaluation, 30)
    assert odd_envs.resets_of_module + odd_envs.Ripening.resets_of_class == 22  # It ran here.
    with closing(built(option)) as again:
        assert played(again, 30) == shown


@pytest.mark.parametrize(
    ("name", "top", "count"),
    [
        ("buffer", "n = bytearray()", "n.append(0); return len(n)"),
        ("cached", "n = functools.cache(lambda: [])", "n().append(0); return len(n())"),
        ("helper", "from tally import n", "n.all.append(0); return len(n.all)"),
        ("lazy", "", "from tally import n; n.all.append(0); return len(n.all)"),
        ("environ", "", "os.environ['N'] = n = os.getenv('N', '') + 'x'; return len(n)"),
    ],
)
def test_state_in_odd_places_is_kept_apart_and_resumed(name, top, count, tmp_path, monkeypatch):
    (tmp_path / f"tally_{name}.py").write_text("class Tally:\n    all = []\nn = Tally()")
    code = f"import functools, os, odd_envs\n{top}\nclass Env(odd_envs.Ripening):\n"
    code += f"    def count(self, seed):\n        {count}"
    (tmp_path / f"in_{name}.py").write_text(code.replace("tally", f"tally_{name}"))
    monkeypatch.syspath_prepend(tmp_path)
    option = gym(f"in_{name}:Env", place=None)
    with closing(built(option)) as envs, closing(built(option, seeds=(1, 0))) as pack:
        assert played(envs, 10) == played(pack, 10, run=1)
        with closing(resumed(envs, option, tmp_path / "saved")) as fresh:
            assert fresh.exact() and played(fresh, 20) == played(envs, 20)


@pytest.mark.parametrize("algo", [TINY, "algo=a2c steps=240 num_envs=4"])
def test_a_run_on_such_an_env_ends_the_same_alone_packed_and_resumed(algo, tmp_path):
    env = "env=gym env.id=odd_envs:Ripening-v0 env.kwargs={place:class,after:40,noise:1}"
    words = f"{algo} {env} eval.episodes=2 eval.every_steps=80 eval.periodic_episodes=1 log.rows=6"
    (folder,) = planned(words, tmp_path / "a")
    train([folder], 1, lambda: len(rows(folder)) >= 2)
    assert folder.result()["status"] == "interrupted"
    train([folder], 1, lambda: False)
    assert folder.result()["resumed_exactly"] and rows(folder)[-1]["train_return"] == 15
    assert outcome(folder) == outcome(train_here(f"{words} seed=0,1", tmp_path / "b")[0])


def test_the_variables_of_a_script_count_if_its_env_names_them(tmp_path, monkeypatch):
    script = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    code = (
        "import odd_envs\nresets, other = [], []\n"
        "class Env(odd_envs.Ripening):\n"
        "    def count(self, seed): return resets.append(seed) or len(resets)"
    )
    exec(code, vars(script))
    with closing(built(gym("__main__:Env", place=None))) as envs:
        played(envs, 4)
        script.other.append(1)
        assert list(envs.state_dict(0)["record"][0]["shared"]) == ["__main__.resets"]


def test_shared_state_that_comes_late_breaks_up_the_pack():
    pack = built(odd("Ripening", place="late"), seeds=(0, 1))
    pack.take_metrics(0)
    played(pack, 100)
    with pytest.raises(Unpackable, match="resets_of_class"):
        pack.take_metrics(0)


def test_a_plain_env_resumes_without_replaying_its_history(tmp_path, monkeypatch):
    monkeypatch.delattr(Team, "replay_history")
    monkeypatch.setattr(action_log, "QUICK_SECONDS", 0)
    option = odd("Ripening", place="list", after=100)
    envs = built(option)
    played(envs, 100)
    assert resumed(envs, option, tmp_path).exact()


@pytest.mark.parametrize("place", ["instance", "list", "class"])
def test_a_long_run_resumes_from_its_variables_alone(place, tmp_path, monkeypatch):
    monkeypatch.setattr(action_log, "REPLAY_SECONDS", 0)
    option = odd("Ripening", place=place, noise=1)
    with closing(built(option)) as envs:
        played(envs, 50)
        with closing(resumed(envs, option, tmp_path)) as fresh:
            assert fresh.exact() and (fresh.observations == envs.observations).all()
            assert played(fresh, 20) == played(envs, 20)


@pytest.mark.parametrize(
    ("option", "seconds"),
    [
        (odd("Ripening", place="hidden"), 0),
        (gym("toy_envs:Unrepeatable-v0"), 0),
        (gym("toy_envs:Unrepeatable-v0"), 600),
    ],
)
def test_what_cannot_be_verified_is_never_called_exact(option, seconds, tmp_path, monkeypatch):
    monkeypatch.setattr(action_log, "REPLAY_SECONDS", seconds)
    envs = built(option)
    played(envs, 47)
    fresh = resumed(envs, option, tmp_path)
    assert not fresh.exact() and fresh.restarted().all()


def test_a_snapshot_puts_back_plain_data_and_leaves_what_making_set():
    def make(folder):
        env = odd_envs.Cue()
        env.folder, env.counts, env.best = folder, np.zeros(2), None
        env.inner = [odd_envs.Cue(), np.random.RandomState(0), random.Random(0)]
        env.tables = {"alias": env.counts, "seen": defaultdict(list), "last": deque(maxlen=1)}
        return env, Watch({"env": env})

    (old, old_watch), (new, new_watch) = make("a"), make("b")
    old.counts[1], old.best, old.inner[0].size = 3, {(1, 2): {np.int8(4)}}, float("inf")
    old.inner[1].normal(), old.inner[2].random()
    old.tables["seen"][4].append(old.tables["last"])
    assert new_watch.restore(old_watch.changes()) and new_watch.sees_all()
    assert new.tables["alias"] is new.counts and new.tables["seen"][4][0].maxlen == 1
    assert (new.folder, new.counts[1], new.best, new.inner[0].size) == ("b", 3, old.best, np.inf)
    assert (new.inner[1].normal(), new.inner[2].random()) == (
        old.inner[1].normal(),
        old.inner[2].random(),
    )


def test_a_slow_env_is_spread_over_the_cores_with_the_same_results(tmp_path):
    option = odd("Drawing", {"info_keys": ["process"]}, source="numpy", pause=SLOW)
    assert option.uses_threads() and not odd("Cue").uses_threads()
    one = built(option, envs=3)
    with closing(built(option, envs=3, threads=2)) as two:
        assert played(one, 21) == played(two, 21)
        assert len({two.reported(0, env)["info_process"] for env in range(3)}) == 2
        with closing(resumed(two, option, tmp_path, threads=3)) as three:
            assert three.exact() and played(three, 9) == played(one, 9)


def test_an_env_that_dies_in_a_fork_is_probed_without_one(monkeypatch):
    parent, make = os.getpid(), odd_envs.Cue.__init__
    monkeypatch.setattr(
        odd_envs.Cue,
        "__init__",
        lambda *a, **k: make(*a, **k) if os.getpid() == parent else os._exit(3),
    )
    assert odd("Cue", bound=700).spec.usual_range[1] == (1, 1)


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [("raise", RuntimeError, "the simulator broke"), ("kill", UserError, "SIGKILL")],
)
def test_a_fault_in_an_envs_own_process_is_reported(fault, error, message):
    envs = built(gym("toy_envs:Faulty-v0", {"isolate": True}, fault=fault))
    with closing(envs), pytest.raises(error, match=message):
        played(envs, 100)
