"""A comparison names whatever differs, and a name stays what it is."""

import pytest
from helpers import ROOT, config
from invented import (
    conclude,
    edit_manifest,
    effects_of,
    invent,
    per_helps,
    standing_of,
    study_of,
    table_of,
    text_of,
)

from rl_sweeps.errors import UserError
from rl_sweeps.labels import method_name
from rl_sweeps.report.frames import frame
from rl_sweeps.report.references import published_scores
from rl_sweeps.report.write import write_report
from rl_sweeps.runs.inputs import Inputs
from rl_sweeps.runs.names import name_of

pytestmark = pytest.mark.usefixtures("undrawn")
MY_LAB = {"config_dir": ROOT / "examples/my_lab/conf"}
FOUR = "seed=range(4)"


def rewrite(folders, change):
    for folder in folders:
        change(settings := folder.settings())
        folder.write_config(settings)


def test_effects_come_from_pairs_that_differ_in_one_component(tmp_path):
    invent("algo=dqn,double_dqn buffer=uniform,per algo.lr=0.1,0.02 seed=range(5)", tmp_path)
    assert study_of(tmp_path).baseline == "dqn algo.lr=0.02"
    found = {
        name: (len(e.pairs), *e.estimate, e.verdict) for name, e in effects_of(tmp_path).items()
    }
    nothing = pytest.approx((4, 0, -2.306, 2.306, "not distinguishable"), abs=1e-3)
    assert found == {
        "Double Q-learning": nothing,
        "algo.lr=0.1 in place of 0.02": nothing,
        "Prioritised replay": pytest.approx((4, 100, 97.694, 102.306, "higher"), abs=1e-3),
    }


@pytest.mark.parametrize("sweep", ["", "sweep=one"])
@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ("algo=q_learning episodes=20000", "algo=sarsa episodes=30", "episodes (30 against 20000)"),
        ("buffer=uniform", "buffer=per buffer.capacity=500", "capacity (500 against 200000)"),
        ("buffer=uniform", "buffer=per recipe=general", "steps (400000 against 100000)"),
        ("algo=dqn", "algo=c51 num_envs=2", "num_envs (2 against 8)"),
    ],
)
def test_an_effect_is_withheld_when_more_differs(first, second, named, sweep, tmp_path):
    for overrides in (first, second):
        invent(f"{overrides} {FOUR} {sweep}", tmp_path)
    page = write_report([tmp_path])
    assert not effects_of(tmp_path) and not list(tmp_path.glob("report/tables/*effects*"))
    assert "No effect is given for" in text_of(page) and named in text_of(page)
    (ranking,) = tmp_path.glob("report/tables/*-ranking.csv")
    assert named.split()[0] in ranking.read_text()


def test_a_users_part_is_a_component_like_any_other(tmp_path):
    sweep = "network=normed,plain,dueling buffer=uniform,newest_too algo=dqn,absolute_dqn"
    folders = invent(f"{sweep} {FOUR}", tmp_path, **MY_LAB)
    edit_manifest(folders, code={"rl_sweeps": "a" * 16, "my_lab": "b" * 16})
    assert {name: len(e.pairs) for name, e in effects_of(tmp_path, baseline="dqn").items()} == {
        "network=normed in place of plain": 4,
        "The dueling head": 4,
        "buffer=newest_too in place of uniform": 6,
        "algo=absolute_dqn in place of dqn": 6,
    }
    assert not any("code" in method for method in study_of(tmp_path).methods)


def test_code_counts_only_between_the_runs_that_use_it(tmp_path):
    for digest, seeds in (("b", "range(4)"), ("c", "range(4,8)")):
        folders = invent(f"network=normed,plain seed={seeds}", tmp_path / digest, **MY_LAB)
        edit_manifest(folders, code={"rl_sweeps": "a" * 16, "my_lab": digest * 16})
    (panel,) = study_of(tmp_path / "b", tmp_path / "c").panels
    assert {cell.label: len(cell.runs) for cell in panel.cells} == {
        "dqn": 8,
        "dqn+normed code.my_lab.parts:NormedTorso=bbbbbb": 4,
        "dqn+normed code.my_lab.parts:NormedTorso=cccccc": 4,
    }


def test_an_edited_env_is_another_env(tmp_path):
    for digest, algo in (("b", "dqn"), ("c", "c51")):
        folders = invent(f"env=corridor algo={algo} {FOUR}", tmp_path / digest, **MY_LAB)
        edit_manifest(folders, code={"rl_sweeps": "a" * 16, "my_lab": digest * 16})
    page = write_report([tmp_path / "b", tmp_path / "c"])
    assert "On corridor (env.code=cccccc), fewer than two methods" in text_of(page)
    assert not list(page.parent.glob("tables/*effects*"))


def test_an_edited_data_file_sets_apart_the_env_that_names_it(tmp_path):
    for sweep in ("before", "after"):
        (layout := tmp_path / "layout.json").write_text(sweep)
        folders = invent(f"env=cartpole,acrobot sweep={sweep} seed={len(sweep)}", tmp_path)
        rewrite(folders[:1], lambda settings: settings["env"].update(kwargs={"at": "layout.json"}))
        Inputs(folders[0].sweep).freeze(layout)
    panels = study_of(tmp_path).panels
    assert [(len(p.runs), "layout.json" in p.title) for p in panels] == [
        (2, False),
        *[(1, True)] * 2,
    ]


def test_runs_of_another_release_are_kept_apart_and_copies_count_once(tmp_path):
    sweeps = [invent("seed=0,1", tmp_path / name) for name in "abc"]
    edit_manifest(sweeps[2], code={"rl_sweeps": "edited"})
    study = study_of(*(folders[0].sweep for folders in sweeps))
    assert [len(cell.runs) for cell in study.panels[0].cells] == [2, 2]
    assert "dqn code.rl_sweeps=edited" in study.methods
    assert sum("counted once" in problem for problem in study.problems) == 2


def test_a_better_measurement_is_never_dropped_as_a_repeat(tmp_path):
    invent("eval.episodes=2,500", tmp_path / "a", lambda settings: settings["eval"]["episodes"])
    runs = frame([tmp_path / "a"], curves=False)
    assert dict(zip(runs["method"], runs["eval_return"], strict=True)) == {
        "dqn eval.episodes=2": 2,
        "dqn eval.episodes=500": 500,
    }
    _, periodic = invent("eval.every_steps=0,1000", tmp_path / "b")
    conclude(periodic, 0.0, {"eval_return": 1.0})
    study = study_of(tmp_path / "b")
    assert [run.folder for run in study.panels[0].runs] == [periodic]
    assert "but for eval.every_steps" in study.problems[0]


@pytest.mark.parametrize("setting", [{"schedule_steps": 40_000}, {"init_from": "elsewhere"}])
def test_a_grown_or_warm_run_is_not_pooled_with_a_straight_one(setting, tmp_path):
    invent("seed=0,1 sweep=straight", tmp_path)
    rewrite(invent("seed=2,3 sweep=other", tmp_path), lambda settings: settings.update(setting))
    ((key, value),) = setting.items()
    assert study_of(tmp_path).methods == [f"dqn {key}=null", f"dqn {key}={value}"]


def test_an_older_config_has_the_defaults_that_it_lacks(tmp_path):
    def as_released(settings):
        for key in ("bootstrap", "hook", "init_from", "stage"):
            del settings[key]
        del settings["network"]["conv_init"]

    rewrite(invent("seed=0,1 sweep=old", tmp_path), as_released)
    invent("seed=2,3 network.conv_init=fan_in,contrast sweep=young", tmp_path)
    cells = study_of(tmp_path).panels[0].cells
    assert {cell.factors["network.conv_init"]: len(cell.runs) for cell in cells} == {
        "fan_in": 4,
        "contrast": 2,
    }


def test_protocols_and_budgets_are_never_pooled(tmp_path):
    invent("env=pong,enduro seed=0,1 env.sticky_actions=0.25,0 steps=1e6", tmp_path, lambda _: 14.6)
    invent("env=pong seed=0,1 steps=5e5", tmp_path, lambda _: 0.0)
    assert [
        (p.title, len(p.cells), len(published_scores(p))) for p in study_of(tmp_path).panels
    ] == [
        ("enduro (env.sticky_actions=0)", 1, 0),
        ("enduro (env.sticky_actions=0.25)", 1, 2),
        ("pong (env.sticky_actions=0)", 1, 0),
        ("pong (env.sticky_actions=0.25)", 2, 2),
    ]
    assert standing_of(tmp_path).by_seed("dqn") == [
        {0: 14.6 / 860.5, 1: 14.6 / 860.5},
        {0: 1, 1: 1},
    ]


def test_a_name_is_the_variants_and_depends_on_its_own_sweep_alone(tmp_path):
    ours = invent("variant=dqn,n_step algo.lr=0.001,0.01 sweep=ours", tmp_path)
    names = [f"{variant} algo.lr={lr}" for variant in ("dqn", "n_step") for lr in (0.001, 0.01)]
    assert [name_of(folder).method for folder in ours] == study_of(tmp_path).methods == names
    assert study_of(ours[0].path).methods == names[:1]
    invent("variant=per algo.gamma=0.5 algo.batch_size=8 sweep=theirs", tmp_path)
    assert study_of(tmp_path).methods == [*names, "per"]
    assert study_of(tmp_path, baseline="dqn+3-step algo.lr=1e-2").baseline == names[3]
    with pytest.raises(UserError, match=r"no configuration is called 'dqn'.*algo\.lr"):
        study_of(tmp_path, baseline="dqn")


def test_the_newer_groups_join_a_name_only_when_chosen():
    settings = config("variant=per").model_dump()
    settings["network"]["name"] = "max"  # The default of another group is no plain choice here.
    assert method_name(settings) == "dqn+max+per"
    settings["hook"]["name"], settings["bootstrap"]["name"] = "resets", "munchausen"
    assert method_name(settings) == "dqn+max+per+munchausen+resets"


def test_failed_seeds_count_as_the_worst_score(tmp_path):
    for folder in invent("env=cartpole,acrobot buffer=uniform,per seed=range(5)", tmp_path):
        if per_helps(folder.settings()) > 101:
            conclude(folder, 1e9, status="failed")
    page = write_report([tmp_path])
    effect, ranked = table_of(page, "cartpole-effects")[0], table_of(page, "cartpole-ranking")[0]
    assert (float(effect["effect"]), effect["seeds"]) == (pytest.approx(201 / 5 - 2), "5")
    assert (effect["remarks"], ranked["remarks"]) == ("3 failed", "3 failed")
    aggregate = table_of(page, "Across_envs-aggregate")[1]
    assert (float(aggregate["IQM"]), aggregate["remarks"]) == (pytest.approx(30 / 101), "6 failed")
    assert table_of(page, "Across_envs-effects")[0]["remarks"] == "6 failed"


def test_a_method_whose_every_seed_failed_stays_in_the_tables(tmp_path):
    for folder in invent(f"buffer=uniform,per {FOUR}", tmp_path)[4:]:
        conclude(folder, 1e9, status="failed")
    last = table_of(write_report([tmp_path]), "cartpole-ranking")[-1]
    assert (last["method"], last["mean"], last["remarks"]) == ("dqn+per", "0.0", "4 failed")


def test_a_full_disk_is_not_held_against_a_method(tmp_path):
    conclude(
        invent("buffer=uniform,per seed=0,1", tmp_path)[3], 0.0, status="failed", cause="machine"
    )
    first = table_of(write_report([tmp_path]), "cartpole-ranking")[0]
    assert (first["mean"], first["remarks"]) == ("100.0", "1 lost to the machine")


def test_cells_with_different_seeds_still_give_an_effect(tmp_path):
    invent(f"buffer=uniform,per {FOUR}", tmp_path)
    invent("algo=double_dqn buffer=uniform,per seed=range(4,8)", tmp_path)
    effect = effects_of(tmp_path)["Prioritised replay"]
    assert (len(effect.pairs), effect.estimate.value, effect.verdict) == (2, 100, "higher")


@pytest.mark.parametrize(
    ("fields", "remark"),
    [
        ({"updates": 0}, "1 no update"),
        ({"resumed_exactly": False}, "1 resumed inexactly"),
        ({"eval_cut_episodes": 3}, "1 episodes cut"),
    ],
)
def test_a_doubtful_score_says_so_wherever_it_is_shown(fields, remark, tmp_path, undrawn):
    conclude(invent(f"env=cartpole,acrobot buffer=uniform,per {FOUR}", tmp_path)[0], 1.0, **fields)
    page = write_report([tmp_path])
    for name in ("All_envs-summary", "Across_envs-aggregate", "Across_envs-ranking"):
        assert remark in [row["remarks"] for row in table_of(page, name)]
    for name in ("final_scores", "effects", "ranking_auc"):
        assert remark in [row["remarks"] for row in table_of(page, f"cartpole-{name}")]
    assert sum(row["remarks"] == remark[2:] for row in table_of(page, "runs")) == 1
    assert remark in undrawn["All_envs-curves"]().legends[0].texts[0].get_text()


def test_other_hardware_and_libraries_are_named(tmp_path):
    folders = invent("buffer=uniform,per", tmp_path)
    for folder, precision in zip(folders, ("fp32", "bf16"), strict=True):
        conclude(folder, 1.0, hardware={"precision": precision, "device": "cpu"})
    assert "differ in precision: fp32 for dqn; bf16 for dqn+per" in text_of(
        write_report([tmp_path])
    )
