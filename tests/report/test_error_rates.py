"""Simulated studies, from their runs to the verdicts that the page would show."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import config

from rl_sweeps.report.analysis import analyse
from rl_sweeps.report.load import RunData
from rl_sweeps.report.study import organise

VARIANTS = ("dqn", "double", "n_step", "per")
RATES = (np.arange(16) + 0.5) / 16  # of the trials, as shares of the tuned range


@cache
def skeleton(seeds):
    runs = []
    for env in ("cartpole", "acrobot"):
        for variant in VARIANTS:
            settings = config(f"env={env} variant={variant}").model_dump(mode="json")
            for seed in range(seeds):
                own = settings | {"seed": seed}
                runs.append(RunData(None, own, "finished", {}, {}, variant, own))
    return organise(runs, [])


def verdicts(seeds, simulate):
    """`simulate(method)` gives the final scores and areas of its seeds, and any search."""
    study = skeleton(seeds)
    panels = [replace(panel, cells=[]) for panel in study.panels]
    for panel, model in zip(panels, study.panels, strict=True):
        for cell in model.cells:
            finals, areas, search = simulate(cell.label)
            runs = [
                replace(
                    run,
                    result={"eval_return": float(final)},
                    curves={"env_steps": np.ones(1), "train_return": np.array([area])},
                    search=search,
                )
                for run, final, area in zip(cell.runs, finals, areas, strict=True)
            ]
            panel.cells.append(replace(cell, runs=runs))
    standings = analyse(replace(study, panels=panels)).standings
    return {each.name for standing in standings for each in standing.comparisons if each.decided}


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["normal", "skewed", "all or nothing"])
def test_equal_methods_stay_equal(shape):
    generator = np.random.default_rng(0)

    def simulate(_):
        final, other = generator.normal(size=(2, 5))
        scores = {"normal": final, "skewed": np.exp(final), "all or nothing": final > 0}
        return scores[shape], 0.6 * final + 0.8 * other, None

    assert np.mean([bool(verdicts(5, simulate)) for _ in range(600)]) <= 0.05


def test_a_real_effect_is_found_and_no_other():
    generator = np.random.default_rng(0)

    def simulate(method):
        return *generator.normal(2.5 * (method == "per"), size=(2, 5)), None

    found = [verdicts(5, simulate) for _ in range(100)]
    truths = {"Prioritised replay", "per in place of dqn"}
    assert np.mean([names >= truths for names in found]) > 0.9
    assert np.mean([bool(names - truths) for names in found]) <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize("steepness", [0, 10])
def test_equal_methods_stay_equal_when_tuned(steepness):
    """Each picks its own winner from noisy trials, so the winners really do differ a little."""
    generator = np.random.default_rng(0)
    truths = -steepness * (2 * RATES - 1) ** 2

    def runs(truth, seeds):
        final, other = generator.normal(size=(2, seeds))
        return truth + final, truth + 0.6 * final + 0.8 * other

    def simulate(_):
        means = np.array([np.mean(runs(truth, 3), axis=1) for truth in truths])
        trials = [{"failed": 0, "scores": [final], "areas": [area]} for final, area in means]
        search = {"score": "auto", "seeds": range(3), "place": 0, "trials": trials}
        return *runs(truths[means[:, 0].argmax()], 10), search

    assert np.mean([bool(verdicts(10, simulate)) for _ in range(400)]) <= 0.05
