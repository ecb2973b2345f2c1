"""Training is never done twice: for another score, a video, a larger budget or a new start."""

import json
import shutil

import pytest
from helpers import ROOT, TINY, outcome, planned, rows, train_here
from retuned import released_values

import rl_sweeps
from rl_sweeps.cli import main
from rl_sweeps.runs.folder import find_runs
from rl_sweeps.runs.loop import Loop
from rl_sweeps.sweeps import launch
from rl_sweeps.sweeps.worker import train

TABLE = "algo=q_learning episodes=300"
STEADY = f"{TINY} algo.final_lr_fraction=1 exploration.decay_steps=100 eval.episodes=2"
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(launch, "_trains_in_launcher", lambda _: True)


def run(words):
    return find_runs(rl_sweeps.run(*words.split()).path)[0]


def straight(words):
    return train_here(words, "straight")[0].result()


def forbid_training(monkeypatch):
    monkeypatch.setattr(Loop, "__init__", None)


@pytest.mark.parametrize("words", [TABLE, f"{TINY} variant=rainbow checkpoint.keep_last=false"])
def test_another_final_evaluation_scores_the_same_training(words, monkeypatch):
    first, expected = run(f"{words} eval.episodes=2"), straight(f"{words} eval.episodes=9")
    before = first.result()
    forbid_training(monkeypatch)
    second = run(f"{words} eval.episodes=9")
    assert second.result()["eval_returns"] == expected["eval_returns"]
    assert second.result()["weights_sha256"] == expected["weights_sha256"]
    assert rows(second) == rows(first) and first.result() == before
    assert run(f"{words} eval.episodes=0").result()["eval_return"] is None


def test_an_unfinished_run_moves_on_with_its_new_evaluation():
    (stopped,) = planned(f"{TABLE} log.rows=6", "outputs")
    train([stopped], 1, lambda: len(rows(stopped)) >= 3)
    moved = run(f"{TABLE} log.rows=6 eval.episodes=4")
    assert find_runs(moved.sweep) == [moved] and "resumed from" in (moved / "run.log").read_text()
    assert outcome(moved) == outcome(*train_here(f"{TABLE} log.rows=6 eval.episodes=4", "straight"))


def test_a_video_is_added_to_the_finished_run(monkeypatch):
    folder = run(TABLE)
    before = folder.result()
    forbid_training(monkeypatch)
    assert run(f"{TABLE} eval.video=true") == folder == run(TABLE)
    assert (folder / "episode.gif").exists() and folder.result() == before


def test_a_renderer_that_fails_costs_only_the_video():
    folder = run("env=gym env.id=run_envs:Unsightly-v0 algo=sarsa episodes=5 eval.video=true")
    assert "no display" in folder.result()["warnings"][0]


@pytest.mark.parametrize(
    "words",
    [
        f"{STEADY} steps=243",
        f"{TINY} variant=combined buffer.beta_steps=300 buffer.capacity=50000 "
        "algo.final_lr_fraction=1",
        pytest.param(f"{STEADY} variant=drdqn buffer.capacity=50000", marks=slow),
        pytest.param("algo=a2c steps=150 num_envs=4 algo.final_lr_fraction=1", marks=slow),
        pytest.param("algo=reinforce steps=150 num_envs=2 algo.final_lr_fraction=1", marks=slow),
    ],
)
def test_a_grown_run_equals_a_straight_one(words):
    short = run(words)
    before = outcome(short)
    for steps in (400, 601):
        assert main(["resume", str(short.sweep), f"steps={steps}", "report=false"]) == 0
    (expected,) = train_here(f"{words} steps=601", "straight")
    (grown,) = find_runs(short.sweep / expected.path.name)
    assert outcome(grown)[:3] == outcome(expected)[:3]
    assert (grown / "run.log").read_text().count("resumed from") == 2
    assert outcome(short) == before and len(find_runs(short.sweep)) == 3


def test_schedules_over_the_old_budget_stay_at_their_ends():
    short = run(TABLE)
    assert main(["resume", str(short.path), "episodes=9e2"]) == 0
    (grown,) = set(find_runs(short.sweep)) - {short}
    assert (grown.settings()["episodes"], grown.settings()["schedule_steps"]) == (900, 300)
    later = {(row["epsilon"], row["alpha"]) for row in rows(grown) if row["episodes"] >= 300}
    assert later == {(rows(short)[-1]["epsilon"], rows(short)[-1]["alpha"])}
    expected = straight(f"{TABLE} episodes=900 schedule_steps=300")
    assert grown.result()["weights_sha256"] == expected["weights_sha256"]
    run(f"{TABLE} episodes=900 sweep={short.sweep.name}")
    assert rl_sweeps.load_sweep(short.sweep)["method"].nunique() == 3


def test_resume_finishes_a_sweep_of_the_release_from_its_own_configs(tmp_path, capsys):
    stored = ROOT / "tests/stored/format_1"
    case = json.loads((stored / "cases.json").read_text())["loose_bounds"]
    for path in (stored / "sweep").glob(f"{case['stem']}-*"):
        shutil.copytree(path, tmp_path / "old" / path.name)
    manifest = (stored / "sweep/sweep.json").read_text()
    digest = json.loads(manifest)["code"]["stored_lab"]
    (tmp_path / "old/sweep.json").write_text(manifest.replace(digest, "edited"))
    assert main(["resume", "old"]) == 2 and "stored_lab has changed" in capsys.readouterr().err

    (tmp_path / "old/sweep.json").write_text(manifest)
    assert main(["resume", "old", "report=false", "checkpoint.keep_last=false"]) == 0
    finished, resumed = find_runs(tmp_path / "old")
    assert rows(resumed)[-1]["loss"] == pytest.approx(case["rows"][-1]["loss"], rel=1e-3)
    assert not resumed.checkpoints()
    assert "earlier_code" in (tmp_path / "old/sweep.json").read_text()

    before = finished.result()
    words = " ".join([case["overrides"], *released_values(finished)])
    again = run(f"{words} output_dir=. sweep=old eval.episodes=3")
    assert again.result()["weights_sha256"] == before["weights_sha256"]
    assert rows(again) == rows(finished) and len(again.result()["eval_returns"]) == 3


def test_a_launch_that_passes_over_stopped_runs_says_so(capsys):
    stopped = run(f"{TINY} sweep=named")
    run(f"{TINY} sweep=named algo.lr=0.01")
    assert "leaves out" not in capsys.readouterr().out
    (stopped / "result.json").unlink()
    run(f"{TINY} sweep=named algo.lr=0.02")
    assert "leaves out 1 unfinished run" in " ".join(capsys.readouterr().out.split())


def test_checkpoints_are_planned_for_and_can_be_dropped(capsys):
    short = run(TABLE)
    assert "Disk: up to" in capsys.readouterr().out
    assert not run(f"{TABLE} seed=1 checkpoint.keep_last=false").checkpoints()
    assert main(["prune", "outputs"]) == 0
    assert "from 1 finished run" in capsys.readouterr().out and not short.checkpoints()
    for word, complaint in (
        ("episodes=900", "kept no checkpoint"),
        ("episodes=10", "No run here has a budget below"),
        ("steps=900", "episodes=N"),
        ("steps=many", "whole number"),
        ("algo.lr=0.1", "algo.lr"),
    ):
        assert main(["resume", str(short.sweep), word]) == 2
        assert complaint in capsys.readouterr().err


def test_init_from_starts_with_the_weights_and_names_what_does_not_fit():
    source = run(TINY)
    idle = f"{TINY} algo.learning_starts=1000 init_from={source.path} seed=5"
    assert run(idle).result()["weights_sha256"] == source.result()["weights_sha256"]
    (warning,) = run(f"{idle} env=acrobot eval.episodes=0").result()["warnings"]
    assert "did not fit init_from" in warning and "head" in warning
    with pytest.raises(rl_sweeps.UserError, match="no layer that fits"):
        run(f"{TINY} init_from={run(TABLE).path}")
    with pytest.raises(rl_sweeps.UserError, match="Give the folder of a finished run"):
        run(f"{TINY} init_from={source.sweep}")


def test_the_console_and_status_say_what_weakens_a_score(capsys):
    words = "steps=50 algo.learning_starts=5000 eval.episodes=1"
    assert main(["run", *words.split()]) == 0
    launched = capsys.readouterr().out
    assert "no update" in launched and "Device: cpu" in launched and "W&B: disabled" in launched
    main(["status", "outputs"])
    assert "no update" in capsys.readouterr().out
