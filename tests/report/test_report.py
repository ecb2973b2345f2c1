import csv
import itertools
import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import planned

from rl_sweeps.cli import main
from rl_sweeps.report.curves import band
from rl_sweeps.report.effects import effects
from rl_sweeps.report.load import load_runs
from rl_sweeps.report.references import published_scores
from rl_sweeps.report.study import Cell, Panel, organise
from rl_sweeps.report.suites import suites
from rl_sweeps.report.tables import Table


def invent(overrides, output, score):
    """Run folders with made-up results."""
    folders = planned(overrides, output)
    for folder in folders:
        settings = folder.settings()
        value, steps = score(settings), settings["steps"]
        curve = [
            {"env_steps": steps * k // 10, "train_seconds": k, "train_return": value * k / 10}
            for k in range(1, 11)
        ]
        (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in curve))
        result = {
            "format_version": 1,
            "status": "finished",
            "eval_return": value,
            "env_steps": steps,
        }
        (folder / "result.json").write_text(json.dumps(result))
    return folders


def study_of(*paths):
    return organise(*load_runs(paths))


def per_helps(settings):
    return 100.0 * (settings["buffer"]["name"] == "per") + settings["seed"]


def test_effects_come_from_pairs_that_differ_in_one_component(tmp_path):
    invent(
        "algo=dqn,double_dqn buffer=uniform,per algo.lr=0.1,0.02 seed=range(5)", tmp_path, per_helps
    )
    (panel,) = study_of(tmp_path).panels
    assert panel.cells[0].label == "dqn algo.lr=0.02"
    assert sorted(effect.sentence() for effect in effects(panel)) == [
        "Double Q-learning is not distinguishable from no change "
        "(95% interval -2.306 to 2.306; 4 pairs, 5 seeds).",
        "Prioritised replay raises the score by 100 "
        "(95% interval 97.69 to 102.3; 4 pairs, 5 seeds).",
        "algo.lr=0.1 in place of 0.02 is not distinguishable from no change "
        "(95% interval -2.306 to 2.306; 4 pairs, 5 seeds).",
    ]


def test_too_few_seeds_claim_nothing(tmp_path):
    invent("buffer=uniform,per seed=0,1,2", tmp_path, per_helps)
    (effect,) = effects(study_of(tmp_path).panels[0])
    assert "too few seeds" in effect.sentence() and "100" not in effect.sentence()


@pytest.mark.parametrize("seeds", [5, 10])
def test_identical_variants_are_rarely_called_different(seeds):
    generator = np.random.default_rng(0)

    def cell(switches):
        runs = [
            SimpleNamespace(seed=seed, status="finished", result={"eval_return": score})
            for seed, score in enumerate(generator.normal(size=seeds))
        ]
        return Cell("", dict(zip("abc", switches, strict=True)), runs)

    def any_finding():
        panel = Panel("env", "", [cell(each) for each in itertools.product("01", repeat=3)])
        return any(effect.verdict != "not distinguishable" for effect in effects(panel))

    assert 0.02 < np.mean([any_finding() for _ in range(1500)]) < 0.06


def test_protocols_and_budgets_are_never_pooled(tmp_path):
    games = "env=pong,enduro seed=0,1"
    invent(f"{games} env.sticky_actions=0.25,0 steps=1e6", tmp_path, lambda settings: 14.6)
    invent("env=pong seed=0,1 steps=5e5", tmp_path, lambda settings: 0.0)
    study = study_of(tmp_path)
    assert [(p.title, len(p.cells), len(published_scores(p))) for p in study.panels] == [
        ("enduro (env.sticky_actions=0)", 1, 0),
        ("enduro (env.sticky_actions=0.25)", 1, 2),
        ("pong (env.sticky_actions=0)", 1, 0),
        ("pong (env.sticky_actions=0.25)", 2, 2),
    ]
    enduro, pong = suites(study)[0].scores["dqn"]
    assert (enduro.tolist(), pong.tolist()) == ([14.6 / 860.5] * 2, [1, 1])


def test_runs_of_different_code_are_kept_apart_and_copies_count_once(tmp_path):
    sweeps = [invent("seed=0,1", tmp_path / name, per_helps)[0].path.parent for name in "abc"]
    (sweeps[2] / "sweep.json").write_text('{"code": {"rl_sweeps": "edited"}}')
    study = study_of(*sweeps)
    assert [len(cell.runs) for cell in study.panels[0].cells] == [2, 2]
    assert "dqn code=edited" in study.methods
    assert sum("counted once" in problem for problem in study.problems) == 2


def test_damaged_and_unfinished_runs_are_named_and_the_rest_reported(tmp_path, capsys):
    folders = invent("env=pong,enduro buffer=uniform,per seed=range(6)", tmp_path, per_helps)
    torn, damaged, failed, killed, unreadable = folders[1:6]
    with (torn / "metrics.jsonl").open("a") as file:
        file.write('{"env_steps": 12')
    (damaged / "result.json").write_text('{"status": "fin')
    failure = {"format_version": 1, "status": "failed", "eval_return": 1e9, "error": "<b>boom</b>"}
    (failed / "result.json").write_text(json.dumps(failure))
    (killed / "result.json").unlink()
    (unreadable / "config.yaml").write_text("seed: [")

    assert main(["report", str(tmp_path), "--baseline=dqn+per"]) == 0
    warnings, page = capsys.readouterr().err, (tmp_path / "report/index.html").read_text()
    for path in (torn / "metrics.jsonl", damaged / "result.json", unreadable / "config.yaml"):
        assert str(path) in warnings and str(path) in page
    assert "&lt;b&gt;boom" in page and "P(beats dqn+per)" in page
    assert not re.search(r"(src|href)=\"(?!data:|#)", page)
    row = list(csv.DictReader((tmp_path / "report/tables/pong-final_scores.csv").open()))[1]
    assert (row["seeds"], row["mean"]) == ("2", "0.5")
    assert row["not counted"] == "1 damaged, 1 failed, 1 unfinished"
    assert (tmp_path / "report/figures/pong-train_return.pdf").read_bytes().startswith(b"%PDF")
    cell = study_of(tmp_path).panels[1].cells[0]
    assert band(cell.finished, "env_steps", "train_return").mean[-1] == 0.5


def test_a_folder_with_no_runs_is_named(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2
    assert f"no runs in {tmp_path}" in capsys.readouterr().err


def test_names_stay_text(tmp_path):
    name = '=a_<i>&%"$\\x{|'
    (folder,) = invent("", tmp_path, per_helps)
    settings = folder.settings()
    settings["algo"]["name"] = settings["env"]["name"] = name
    folder.write_config(settings)
    assert main(["report", str(folder.path.parent), "-o", str(tmp_path / "out")]) == 0
    page = (tmp_path / "out/index.html").read_text()
    assert "<i>" not in page and "=a_&lt;i&gt;&amp;%" in page
    assert list(csv.reader((tmp_path / "out/tables/runs.csv").open()))[1][:2] == [f"'{name}"] * 2

    table = Table(["name", "n"], [[name, -1.5]])
    latex = r"=a\_\textless{}i\textgreater{}\&\%\texttt{\char34}"
    latex += r"\$\textbackslash{}x\{\textbar{} & -1.5 \\"
    assert latex in table.latex().splitlines()
    assert r'| =a\_\<i\>\&%"\$\\x{\| | -1.5 |' in table.markdown().splitlines()
