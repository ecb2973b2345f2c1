"""The manual's commands work, and its config reference is true."""

import re
import shlex
import subprocess
import sys
import types

import pytest
from helpers import ROOT, grid, train_here
from own_configs import written

from rl_sweeps.cli import main
from rl_sweeps.config.validation import plain
from rl_sweeps.runs.folder import find_runs
from rl_sweeps.sweeps import command, tuning
from rl_sweeps.sweeps.worker import train

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [block for page in pages for block in pattern.findall(page.read_text())]


COMMANDS = [
    shlex.split(line.replace("python launch.py", "rl-sweeps run"), comments=True)[1:]
    for block in blocks("bash")
    for line in block.splitlines()
    if line.startswith(("python launch.py", "rl-sweeps"))
]


@pytest.mark.parametrize("words", [w for w in COMMANDS if w[0] == "run"], ids=" ".join)
def test_each_launch_plans_and_its_last_config_trains(words, tmp_path, monkeypatch):
    trained = []

    def launch_briefly(plan, _):
        run = plan.runs[-1]
        settings = plain(run.config)
        settings |= {budget: 64 for budget in ("steps", "episodes") if settings[budget]}
        settings["eval"]["episodes"], settings["num_envs"] = 0, min(2, settings["num_envs"])
        run.folder.write_config(settings)
        train([run.folder], 1, lambda: False)
        trained.append(run.folder.is_finished())

    monkeypatch.chdir(ROOT / "examples")
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(command, "launch", launch_briefly)
    monkeypatch.setattr(tuning, "launch", launch_briefly)
    assert main([*words, f"output_dir={tmp_path}"]) == 0
    assert trained == [True]


def test_the_commands_on_a_sweep_work(tmp_path, monkeypatch):
    """sync, dashboard and doctor need servers, which their own tests have."""
    monkeypatch.chdir(tmp_path)
    train_here("buffer=per,uniform steps=64 sweep=replay eval.episodes=2", "outputs")
    run = find_runs(tmp_path / "outputs")[0].path.name
    for words in map(list, dict.fromkeys(map(tuple, COMMANDS))):
        if words[0] not in ("run", "sync", "dashboard", "doctor"):
            brief = [re.sub(r"^steps=.*", "steps=72", word) for word in words]
            quiet = ["report=false"] * (words[0] == "resume")
            assert main([word.replace("RUN", run) for word in brief + quiet]) == 0, words
    assert (tmp_path / "episode.gif").exists() and (tmp_path / "policy.pt2").exists()


@pytest.mark.parametrize("page", [p for p in PAGES if blocks("python", [p])], ids=lambda p: p.name)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    """As one script, since a block may use what an earlier one defined."""
    monkeypatch.chdir(tmp_path)
    script = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    for block in blocks("python", [page]):
        exec(block, vars(script))


def test_the_recipe_in_the_manual_works(tmp_path):
    written(tmp_path, {"recipe/mine": blocks("yaml", [ROOT / "docs/concepts.md"])[0]})
    found = grid("recipe=mine env=acrobot variant=dqn,double,combined", config_dir=tmp_path)
    assert [config.algo.lr for config in found.configs.values()] == [1e-3, 5e-4, 2e-4]


def test_the_config_reference_is_current():
    printed = subprocess.check_output(
        [sys.executable, ROOT / "docs/config_reference.py"], text=True
    )
    assert printed == (ROOT / "docs/config.md").read_text(), "run `make docs`"


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
