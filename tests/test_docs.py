"""The manual's commands work, and its config reference is true."""

import re
import shlex
import subprocess
import sys
import types

import pytest
from helpers import ROOT, TINY, grid, train_here
from own_configs import written

from rl_sweeps.cli import main
from rl_sweeps.config.validation import plain
from rl_sweeps.runs.folder import find_runs
from rl_sweeps.sweeps import command, launch, tuning
from rl_sweeps.sweeps.worker import train

TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [ROOT / "README.md", *sorted({*(ROOT / "docs").glob("*.md")} - {TUTORIAL})]


def blocks(language, pages=PAGES):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [block for page in pages for block in pattern.findall(page.read_text())]


def commands(block):
    lines = block.replace("\\\n", "").replace("python launch.py", "rl-sweeps run").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("rl-sweeps")]


COMMANDS = [words for block in blocks("bash") for words in commands(block)]


def shrunk(words):
    """Later overrides win, so these give a launch tiny budgets."""
    budgets = f"{TINY} eval.episodes=2 log.rows=4".split() if words[0] == "run" else []
    seeds = ["seed=0,1"] if "-m" in words else []
    trials = ["tune.trials=2", "tune.seeds=1"] if "tune.trials" in str(words) else []
    return [*words, *budgets, *seeds, *trials]


def test_the_tutorial_works_from_top_to_bottom(tmp_path, monkeypatch):
    """It trains in this process, since starting others would take most of the time."""
    monkeypatch.setattr(launch, "_trains_in_launcher", lambda plan: True)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir(tmp_path)
    page = TUTORIAL.read_text()
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language in ("python", "yaml"):  # Its first line is a comment that names the file.
            (tmp_path / block.split()[1]).write_text(block)
        elif language == "bash":
            (words,) = commands(block)
            assert main(shrunk(words)) == 0, words
    results = [run.result() for run in find_runs(tmp_path / "outputs")]
    assert all(result["updates"] and not result["warnings"] for result in results)
    for path in re.findall(r"`(outputs/\S+)`", page):
        assert (tmp_path / path).exists(), path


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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in [*PAGES, TUTORIAL]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {name}#{anchor}"
