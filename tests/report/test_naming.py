"""What a report calls methods and effects."""

from invented import invent, study_of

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


def test_a_metric_leaves_the_methods_their_names(tmp_path):
    invent("buffer=uniform,per metric=ideas.dormant_units:DormantUnits seed=0", tmp_path)
    assert study_of(tmp_path, baseline="dqn").methods == ["dqn", "dqn+per"]


def test_a_grown_run_is_named_by_its_budget(tmp_path):
    for budget in ("steps=2000", "steps=4000 schedule_steps=2000"):
        invent(f"{budget} seed=0", tmp_path)
    assert study_of(tmp_path).methods == ["dqn steps=2000", "dqn steps=4000"]
