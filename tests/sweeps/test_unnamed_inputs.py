"""Inputs and settings that no source or option names outright."""

import sys
from pathlib import Path

import pytest
from helpers import config, grid

import rl_sweeps
from rl_sweeps.errors import UserError
from rl_sweeps.sweeps import launch
from rl_sweeps.sweeps.plan import make_plan

ENV = """
import functools, importlib.util, os
from pathlib import Path
from run_envs import Coin

def run_by_path(path):
    spec = importlib.util.spec_from_file_location("by_path", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.PRIZE

{prize}

class Paying(Coin):
    def step(self, action):
        return 0, float(prize()), True, False, {{}}
"""
WORDS = "env=gym env.id=unnamed_env:Paying algo=sarsa episodes=2 eval.episodes=1 report=false"
AT_IMPORT = "PRIZE = {}; prize = lambda: PRIZE"
CASES = {  # how the env finds its prize of 1, and the edit that makes that 2
    "read_at_import": (AT_IMPORT.format("Path('a/%d' % 1).read_text()"), "a/1", "2"),
    "listed_at_import": (AT_IMPORT.format("len(os.listdir('a'))"), "a/2", "1"),
    "imported_by_a_computed_name": (
        AT_IMPORT.format("importlib.import_module('unnamed_%d' % 1).PRIZE"),
        "unnamed_1.py",
        "PRIZE = 2.0",
    ),
    "in_a_new_folder": ("prize = lambda: sum(len(f) for *_, f in os.walk('a'))", "a/b/1", "1"),
    "run_by_its_path": (
        "prize = lambda: run_by_path('unnamed_%d.py' % 1)",
        "unnamed_1.py",
        "PRIZE = 2.0",
    ),
}


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def forget():
    for name in ("unnamed_env", "unnamed_1"):
        sys.modules.pop(name, None)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(launch, "_read_here", {})
    write("a/1", "1")
    write("unnamed_1.py", "PRIZE = 1")
    yield
    forget()


@pytest.mark.parametrize(
    "case", [c if c == "read_at_import" else pytest.param(c, marks=pytest.mark.slow) for c in CASES]
)
def test_an_edit_to_what_a_single_run_used_leads_to_a_new_folder(case):
    prize, name, text = CASES[case]
    write("unnamed_env.py", ENV.format(prize=prize))
    first = rl_sweeps.run(*WORDS.split())
    assert first.result["eval_return"] == 1
    assert make_plan(grid(WORDS)).path == first.path.parent
    write(name, text)
    forget()
    assert make_plan(grid(WORDS)).path != first.path.parent


@pytest.mark.slow
def test_data_that_a_module_has_kept_is_not_trained_on_after_an_edit():
    prize = "prize = functools.cache(lambda: Path('a/%d' % 1).read_text())"
    write("unnamed_env.py", ENV.format(prize=prize))
    words = WORDS.split()
    assert rl_sweeps.run(*words).result["eval_return"] == 1
    write("a/1", "2")
    assert rl_sweeps.run(*words).result["eval_return"] == 2


def test_an_option_is_named_after_the_built_in_kind_that_it_was_given():
    assert config("algo.kind=c51").algo.name == "c51"
    assert config("algo=double_dqn algo.kind=dqn").algo.name == "double_dqn"


def test_a_section_for_one_seed_is_refused():
    write("conf/recipe/mine.yaml", "defaults: [general, _self_]\nseed=1: {steps: 888}")
    with pytest.raises(UserError, match="seed cannot be a condition"):
        grid("recipe=mine seed=0,1", config_dir="conf")
