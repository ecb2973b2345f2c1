"""The report of a sweep that tunes."""

import json

import pytest
from invented import conclude, effects_of, invent, study_of, table_of, text_of

from rl_sweeps.errors import UserError
from rl_sweeps.report.frames import frame
from rl_sweeps.report.write import write_report
from rl_sweeps.runs.names import name_of

WINNERS = {
    ("cartpole", "dqn"): 0.001,
    ("cartpole", "per"): 0.0099,
    ("acrobot", "dqn"): 0.002,
    ("acrobot", "per"): 0.003,
}


@pytest.fixture
def tuned(tmp_path):
    searches = []
    for (env, variant), lr in WINNERS.items():
        folders = invent(
            f"env={env} variant={variant} algo.lr={lr} seed=range(5) sweep=s", tmp_path
        )
        trials = [
            {"values": {"algo.lr": value}, "scores": [score], "areas": [score], "failed": failed}
            for value, score, failed in ((1e-4, 9.0, 0), (lr, 186.0, 0), (1e-2, 500.0, 1))
        ]
        searches.append(
            {"ranges": {"algo.lr": {"low": 1e-4, "high": 1e-2, "log": True}}}
            | {"trials": trials, "winner": 1, "at_edge": ["algo.lr"] * (lr > 0.009)}
            | {"stems": [folders[0].stem]}
        )
    record = {"score": "auto", "seeds": [100], "searches": searches}
    (tmp_path / "s/tuning.json").write_text(json.dumps(record))
    for trial in invent("variant=dqn algo.lr=0.005 seed=100,101 sweep=s", tmp_path):
        conclude(trial, 186.0)
        trial.write_config(trial.settings() | {"stage": "tuning"})
    (tmp_path / "s/tuning").mkdir()
    trial.path.rename(tmp_path / "s/tuning" / trial.path.name)  # Its stage marks the other.
    return tmp_path / "s"


def test_winners_are_compared_as_methods_on_their_fresh_seeds(tuned, undrawn):
    runs = frame([tuned], curves=False)
    assert (len(runs), runs["seed"].max(), set(runs["method"])) == (20, 4, {"dqn", "per"})
    assert {name_of(run.folder).method for run in study_of(tuned).panels[0].runs} == {"dqn", "per"}
    (effect,) = effects_of(tuned).values()
    assert (effect.name, effect.envs, effect.verdict) == ("Prioritised replay", 2, "higher")
    with pytest.raises(UserError, match="tuning trials"):
        write_report([tuned / "tuning"])

    page = write_report([tuned])
    assert "edge of its range: algo.lr=0.0099 for per on cartpole." in text_of(page)
    assert [row["winner"] for row in table_of(page, "acrobot-winners")] == ["0.002", "0.003"]
    plot = undrawn["cartpole-tuning_algo_lr"]().axes[0]
    sound, ringed, failed = (line.get_xydata().tolist() for line in plot.lines[:3])
    assert (sound, ringed, failed) == ([[1e-4, 9], [0.001, 186]], [[0.001, 186]], [[0.01, 0]])
    assert plot.get_xscale() == "log"


def test_a_grown_winner_is_still_tuned_and_an_untuned_method_is_told_apart(tuned):
    for variant in ("dqn", "per"):
        grown = f"variant={variant} algo.lr={WINNERS['cartpole', variant]} steps=2e5"
        invent(f"{grown} seed=range(5) sweep=s", tuned.parent)
    invent("variant=n_step seed=range(5) sweep=s", tuned.parent)
    effects = effects_of(tuned, keep={"env": "cartpole"})
    assert {name: len(effect.pairs) for name, effect in effects.items()} == {
        "Prioritised replay": 2,
        "steps=200000 in place of 100000": 2,
    }
