"""A report's config can rename an effect, and is told of a name that no effect has."""

from invented import invent

from rl_sweeps.report.analysis import analyse
from rl_sweeps.report.config import ReportConfig
from rl_sweeps.report.load import load_runs
from rl_sweeps.report.study import organise


def test_effects_are_renamed_and_a_mistyped_one_is_pointed_out(tmp_path):
    invent("buffer=uniform,per algo.lr=0.1,0.2 seed=0", tmp_path)
    names = {"Prioritised replay": "PER", "algo.lr=0.3 in place of 0.1": "Faster"}
    study = organise(*load_runs([tmp_path]), ReportConfig(names=names))
    assert "PER" in {each.name for each in analyse(study).standings[0].effects.values()}
    (problem,) = study.problems
    assert "no effect is called 'algo.lr=0.3 in" in problem and "algo.lr=0.2 in" in problem
