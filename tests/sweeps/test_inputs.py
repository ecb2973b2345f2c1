"""What counts as a run's code and data, and what happens when the user edits it."""

import json
import shutil
import sys
from pathlib import Path

import gymnasium
import pytest
from helpers import cli, grid, planned, train_here

from rl_sweeps.cli import main
from rl_sweeps.config.envs import forget_envs
from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import find_runs
from rl_sweeps.runs.inputs import Inputs
from rl_sweeps.sweeps.plan import make_plan
from rl_sweeps.sweeps.process import borrowed
from rl_sweeps.sweeps.worker import train

ENV = """
import json, os, pkgutil
from importlib import import_module
from pathlib import Path
import gymnasium, numpy as np
from run_envs import Coin
from . import prizes

HERE = Path(__file__).parent
AT_IMPORT = json.loads((HERE / "data" / "import.json").read_text())

class Paying(Coin):
    def __init__(self, table, log=None):
        self.named, self.log = json.load(open(table)), log

    def step(self, action):
        if self.log:
            with open(self.log, "a") as log:
                log.write("step")
        unlisted = sum(float(path.read_text()) for path in Path("slevel"[::-1]).iterdir())
        total = prizes.SIZE + AT_IMPORT + self.named + unlisted
        return 0, float(total), True, False, {}

gymnasium.register("Paying-v0", Paying, max_episode_steps=5)
if __name__ == "__main__":
    from . import plot
"""
FILES = {
    "lab/__init__.py": "",
    "lab/env.py": ENV,
    "lab/prizes.py": "SIZE = 1",
    "lab/data/import.json": "10",
    "table.json": "100",
    "levels/first": "1000",
}
EDITS = {
    "lab/prizes.py": ("SIZE = 2.0", 1112),
    "lab/data/import.json": ("20.0", 1121),
    "table.json": ("200.0", 1211),
    "levels/first": ("2000.0", 2111),
    "levels/second": ("5000", 6111),
}
WORDS = "env=gym env.id=lab.env:Paying-v0 env.kwargs.table=table.json algo=sarsa episodes=3"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    forget_lab()


def forget_lab():
    """As a new process would have."""
    forget_envs()
    gymnasium.registry.pop("Paying-v0", None)
    for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
        del sys.modules[name]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.syspath_prepend(tmp_path / "project")
    write(FILES)
    yield
    forget_lab()


def launched(words=WORDS):
    (folder,) = train_here(words, "outputs")
    return folder.sweep, folder.result()["eval_return"]


@pytest.mark.parametrize(
    "name", [n if n == "table.json" else pytest.param(n, marks=pytest.mark.slow) for n in EDITS]
)
def test_an_edit_to_what_training_uses_never_gives_the_old_result(name):
    first = launched()
    assert first[1] == launched(f"{WORDS} sweep=named")[1] == 1111
    write({name: EDITS[name][0]})
    sweep, score = launched()
    assert sweep != first[0] and score == EDITS[name][1]
    with pytest.raises(UserError, match="allow_code_change=true"):
        launched(f"{WORDS} sweep=named seed=1")
    assert launched(f"{WORDS} sweep=named seed=1 allow_code_change=true")[1] == score
    assert "earlier_code" in json.loads(Path("outputs/named/sweep.json").read_text())
    Path(name).unlink()
    write(FILES)
    assert launched() == first


def test_what_training_does_not_read_does_not_count():
    words = f"{WORDS} env.kwargs.log=steps.log"
    write({"steps.log": "begun"})
    first = launched(words)
    write({"lab/plot.py": "import matplotlib", "lab/notes.md": "idea", "lab/data/scores.json": "1"})
    write({"steps.log": "cleared", "lab/prizes.py": FILES["lab/prizes.py"]})
    assert launched(words) == first
    names = {"lab/data/import.json", "table.json", "levels", "levels/first"}
    assert Inputs(first[0]).data().keys() == names


def test_a_log_that_planning_writes_is_no_input():
    with borrowed():
        (queued,) = planned(f"{WORDS} env.kwargs.log=steps.log", "outputs")
    assert Path("steps.log").stat().st_size and "steps.log" not in Inputs(queued.sweep).data()


@pytest.mark.parametrize("change", ["edited", "deleted"])
def test_a_queued_run_trains_on_what_was_there_at_launch(change):
    early, queued = planned(f"{WORDS} seed=0,1", "outputs")
    train([early], 1, lambda: False)
    write({name: text for name, (text, _) in EDITS.items() if name in FILES})
    if change == "deleted":
        shutil.rmtree("lab")
        Path("table.json").unlink()
    train([queued], 1, lambda: False)
    assert queued.result()["eval_return"] == 1111


def test_an_edit_that_no_copy_can_undo_stops_the_run():
    write({".table": "100"})
    (queued,) = planned(f"{WORDS} env.kwargs.table=.table", "outputs")
    assert not list(queued.sweep.rglob("*.table"))
    write({".table": "200.0"})
    train([queued], 1, lambda: False)
    assert ".table was edited after this sweep was launched" in queued.result()["error"]


def test_a_moved_project_finds_its_sweep(tmp_path, monkeypatch):
    first = launched()
    monkeypatch.chdir(shutil.copytree(Path.cwd(), tmp_path / "copy"))
    monkeypatch.syspath_prepend(tmp_path / "copy")
    forget_lab()
    assert make_plan(grid(WORDS)).path == first[0]
    write({"table.json": "200.0"})
    assert launched()[1] == 1211


def test_an_edit_names_the_unfinished_folder_and_resume_finishes_it_as_it_was(tmp_path, capsys):
    (left,) = planned(WORDS, "outputs")
    write({"lab/prizes.py": "SIZE = 2.0", "table.json": "200.0"})
    assert main(["run", *WORDS.split(), "dry_run=true"]) == 0
    assert f"`rl-sweeps resume {left.sweep}`" in capsys.readouterr().out
    done = cli(["resume", str(left.sweep.absolute())], tmp_path)
    assert done.returncode == 0 and "frozen copies" in done.stdout, done.stdout + done.stderr
    assert [each.result()["eval_return"] for each in find_runs(Path("outputs"))] == [1111]
