"""A setting reaches the run as it was written, or the launch says why not."""

import math

import pytest
from helpers import config, grid, planned
from own_configs import ECHO, GLOBAL, written

from rl_sweeps import UserError
from rl_sweeps.composition.grid import expand
from rl_sweeps.config.validation import plain
from rl_sweeps.yaml_files import yaml_text

RECIPE = "defaults: [general, _self_]\n"


def configs(overrides, **options):
    return list(grid(overrides, **options).configs.values())


def test_a_recipes_sections_apply_from_the_general_to_the_particular(tmp_path):
    sections = {
        "buffer=per buffer.n_step=3": 7,
        "buffer=per": 6,
        "double_dqn/acrobot": 5,
        "mine": 4,
        "double_dqn": 3,
        "dqn": 2,
        "all": 1,
    }
    text = "".join(f"{title}: {{log: {{rows: {rows}}}}}\n" for title, rows in sections.items())
    written(tmp_path, {"recipe/r": RECIPE + text, "algo/mine": "kind: dqn\ngamma: 0.5"})

    def rows(overrides):
        return [each.log.rows for each in configs(f"recipe=r {overrides}", config_dir=tmp_path)]

    assert rows("algo=c51,dqn,double_dqn,mine") == [1, 2, 3, 4]
    assert rows("env=acrobot variant=dqn,double,per,combined") == [2, 5, 6, 7]
    assert rows("variant=combined log.rows=9") == [9]


def test_a_recipe_may_tell_images_from_vectors(tmp_path):
    both = "vectors/deep_q: {steps: 11}\nimages/deep_q: {steps: 22}"
    mine = "defaults: [r, _self_]\nall: {steps: 33}"
    written(tmp_path, {"recipe/r": both, "recipe/mine": mine})
    found = configs("recipe=r,mine env=cartpole,pong", config_dir=tmp_path)
    assert [each.steps for each in found] == [11, 22, 33, 33]


def test_a_recipe_may_hold_only_all_and_may_set_any_field(tmp_path):
    written(tmp_path, {"recipe/r.yml": "all: {steps: 77, device: cpu, seed: 4}"})
    found = grid("recipe=r", config_dir=tmp_path)
    ((identity, only),) = found.configs.items()
    assert (only.steps, only.device, list(found.seeds[identity])) == (77, "cpu", [4])


@pytest.mark.parametrize(
    ("file", "text", "overrides", "message"),
    [
        ("recipe/x", RECIPE + "tabluar: {episodes: 5}", "", "Did you mean 'tabular'?"),
        ("recipe/x", RECIPE + "dqn/cartpol: {steps: 5}", "", "Did you mean 'cartpole'?"),
        ("recipe/x", RECIPE + "images: {steps: 5}", "", "'images/deep_q'"),
        ("recipe/x", RECIPE + "per: {steps: 5}", "", "Did you mean 'buffer=per'?"),
        ("recipe/x", RECIPE + "buffer=pr: {steps: 5}", "", "Did you mean 'per'?"),
        ("recipe/x", RECIPE + "buffer.nstep=3: {steps: 5}", "", "'buffer.n_step'"),
        ("recipe/x", RECIPE + "steps: 5", "", "inside a section"),
        ("recipe/x", RECIPE + "algo: {lr: 0.1}", "", "inside a section"),
        ("recipe/x", RECIPE + "all: {output_dir: there}", "", "Unknown field 'output_dir'"),
        ("recipe/x", RECIPE + "dqn: {steps: 5}\ndqn: {seed: 1}", "", "line 3 sets 'dqn' again"),
        ("buffer/x", "kind: uniform\nalpha: 0.5", "", "has no effect with buffer=x"),
        ("recipe/x", RECIPE + "all: {algo: {kind: c51}}", "", "sections set fields"),
        ("tune/x", "space: {all: {algo.lrr: 'choice(1,2)'}}", "", "Did you mean 'algo.lr'?"),
        ("variant/x", GLOBAL + "defaults: [{override /network: null}]", "", "needs its network"),
        ("buffer/x", "capacity: 5", "", "needs a `kind`"),
        ("variant/x", GLOBAL + "buffer: {alpha: 0.5}", "", "no effect with buffer=uniform"),
        ("variant/x", GLOBAL + "buffer: per", "", "- override /buffer: per"),
        ("variant/x", GLOBAL + "algo:\n  target_tau: ???", "", "add algo.target_tau=VALUE"),
        ("variant/x", GLOBAL + "output_dir: there", "variant=x,per", "disagree on output_dir"),
        (
            "variant/x",
            GLOBAL + "hydra: {sweeper: {params: {seed: '1,2'}}}",
            "variant=per,x",
            "disagree on hydra.sweeper.params",
        ),
        ("experiment/x", GLOBAL + "episodes: 5", "", "no effect with algo=dqn"),
        ("experiment/x", GLOBAL + "hydra: {job: {env_set: {A: b}}}", "", "hydra.job.env_set"),
        (
            "experiment/x",
            GLOBAL + "defaults: [{override /hydra/sweeper: optuna}]",
            "",
            "tune=standard",
        ),
    ],
)
def test_what_a_file_says_in_vain_is_refused(file, text, overrides, message, tmp_path):
    written(tmp_path, {file: text})
    with pytest.raises(UserError) as refusal:
        grid(f"{file.replace('/', '=')} {overrides}", config_dir=tmp_path)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env=pong exploration.decay_fraction=0.5", "no effect with exploration.decay_steps="),
        ("algo=sarsa buffer=none,per buffer.alpha=0.5", "no effect with buffer=none"),
        ("capture=true,false", "give the same run"),
        ("wandb.project=a,b", "give the same run"),
        (f"{ECHO} env.kwargs.limit=None", "Write null"),
        (f"{ECHO} env.kwargs={{a:[1,None]}}", "Write null"),
        ("wandb.entity=None", "Write null"),
        ("hydra.launcher=slurm", "write hydra/launcher=slurm"),
        ("seed=1e18", "whole number"),
        ("sweep=${seed} seed=0,1", "differs among its runs"),
        ("output_dir=${oc.env:NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE"),
    ],
)
def test_what_a_command_says_in_vain_is_refused(overrides, message):
    with pytest.raises(UserError) as refusal:
        grid(overrides)
    assert message in str(refusal.value)


def test_a_field_that_only_some_runs_pass_over_is_noted():
    (note,) = grid(
        "variant=rainbow algo=a2c buffer=none exploration=none network=plain buffer.n_step=1"
    ).notes
    assert "algo.double" in note and "rainbow.yaml" in note
    (note,) = grid("env=cartpole,pong exploration.decay_fraction=0.5").notes
    assert "exploration.decay_steps" in note
    assert len(grid("eval.periodic_episodes=5 network.conv_init=contrast").notes) == 2


def test_values_reach_the_env_and_a_repeat_as_they_were_given(tmp_path):
    given = {"a": math.inf, "b": -math.inf, "c": None, "d": 10**30, "e": {1: "1e-3"}, "f": "${x}"}
    typed = r"env.kwargs={a:inf,b:-inf,c:null,d:1" + "0" * 30 + r",e:{1:'1e-3'},f:'\${x}',n:nan}"
    (folder,) = planned(f"{ECHO} {typed}", tmp_path)
    for read in (folder.config(), config("", repeat=folder / "config.yaml")):
        reached = dict(read.env.make().unwrapped.given)
        assert math.isnan(reached.pop("n")) and reached == given
    assert len(configs(f"{ECHO} env.kwargs.a=inf,-inf,nan,null")) == 4


def test_a_tuple_from_python_stays_one(tmp_path):
    found = expand([*ECHO.split(), {"env.kwargs.goal": (3, 4)}], multirun=True)
    (tmp_path / "config.yaml").write_text(yaml_text(plain(*found.configs.values())))
    assert config("", repeat=tmp_path).env.kwargs == {"goal": (3, 4)}


def test_mappings_merge_at_every_depth_and_yaml_keeps_times_as_text(tmp_path):
    env = "env: {kind: gym, id: 'own_configs:Echo-v0', kwargs: {a: {b: 1, c: 2}, t: 12:00:00}}"
    written(tmp_path, {"env/e": GLOBAL + env})
    found = config(
        "env=e algo=sarsa env.kwargs={a:{b:1e-3}} eval={episodes:3}", config_dir=tmp_path
    )
    assert found.env.kwargs == {"a": {"b": 0.001, "c": 2}, "t": "12:00:00"}
    assert found.eval.episodes == 3


def test_an_experiments_axes_may_be_plain_data(tmp_path):
    params = "{algo.max_grad_norm: null, network.hidden: [8, 8], +seed: 'range(2)'}"
    written(tmp_path, {"experiment/e": GLOBAL + f"hydra: {{sweeper: {{params: {params}}}}}"})
    found = config("experiment=e", config_dir=tmp_path)
    assert (found.algo.max_grad_norm, found.network.hidden) == (None, [8, 8])


def test_interpolations_hold_for_the_launch_and_the_launcher(monkeypatch):
    monkeypatch.setenv("SCRATCH", "/scratch/me")
    monkeypatch.setenv("TASK", "7")
    found = expand(
        [
            "output_dir=${oc.env:SCRATCH}/o",
            "sweep=${env.name}-${algo.gamma}-${seed}-${now:%f}",
            "seed=${oc.env:TASK}",
            "wandb.project=${sweep}",
            "hydra/launcher=slurm",
            "hydra.launcher.partition=p${oc.env:TASK}",
            "hydra.launcher.setup=['cd ${output_dir}','ls ${HOME} ${#A[@]}']",
        ],
        multirun=False,
    )
    (only,) = found.configs.values()
    assert found.launch.output_dir == "/scratch/me/o" and only.seed == 7
    assert found.launch.sweep.startswith("cartpole-0.99-7-")
    assert only.wandb.project == found.launch.sweep
    assert found.launcher.partition == "p7"
    assert found.launcher.setup == ["cd /scratch/me/o", "ls ${HOME} ${#A[@]}"]


def test_a_setting_that_follows_the_seed_follows_each_one():
    found = grid(f"{ECHO} env.kwargs.layout=${{seed}} seed=3,4")
    layouts = [(each.env.kwargs["layout"], *found.seeds[i]) for i, each in found.configs.items()]
    assert layouts == [(3, 3), (4, 4)]
    assert config("wandb.entity=s${seed} seed=3,4").wandb.entity == "s{seed}"


def test_text_that_looks_like_a_number_is_kept_as_typed():
    found = grid("sweep=2027_01 output_dir=1.10 hydra/launcher=slurm hydra.launcher.account=1e3")
    assert (found.launch.sweep, found.launch.output_dir) == ("2027_01", "1.10")
    assert found.launcher.account == "1e3"
    assert config("wandb.tags=[a,1.10]").wandb.tags == ("a", "1.10")


def test_a_recipe_may_serve_a_users_option_that_this_launch_leaves_out(tmp_path, monkeypatch):
    module = "from rl_sweeps.config.buffers import UniformOption as U\nclass Rare(U):\n rarity: int"
    files = {"rare_part.py": module, "buffer/rare": "kind: rare_part:Rare"}
    written(tmp_path, files | {"recipe/r": RECIPE + "all: {buffer: {rarity: 3}}"})
    monkeypatch.syspath_prepend(tmp_path)
    assert config("recipe=r", config_dir=tmp_path).buffer.name == "uniform"


def test_any_file_may_say_where_and_how_to_launch(tmp_path):
    text = GLOBAL + "defaults: [{override /hydra/launcher: slurm}]\noutput_dir: there"
    found = grid("variant=v", config_dir=written(tmp_path, {"variant/v": text}))
    assert (found.launch.output_dir, found.launcher.kind) == ("there", "slurm")


def test_null_takes_back_an_experiments_variant(tmp_path):
    written(tmp_path, {"experiment/e": GLOBAL + "defaults: [{override /variant: per}]"})
    found = configs("experiment=e variant=null,per", config_dir=tmp_path)
    assert [each.buffer.name for each in found] == ["uniform", "per"]


def test_a_repeat_refuses_what_it_would_not_read(tmp_path):
    (folder,) = planned("variant=n_step", tmp_path)
    file = folder / "config.yaml"
    assert config("steps=9", repeat=file).variant == "n_step"
    assert config("buffer.n_step=1", repeat=file).variant is None
    with pytest.raises(UserError, match="Leave out experiment"):
        grid("experiment=classic_ablation", repeat=file)
    file.write_text(file.read_text() + "steps: 5\n")
    with pytest.raises(UserError, match="sets 'steps' again"):
        grid("", repeat=file)


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ("variant=per buffer=per algo=dqn env=acrobot algo.lr=0.1", "per"),
        ("variant=n_step buffer.n_step=3", "n_step"),
        ("variant=per network=dueling buffer.n_step=2", "per+dueling+2-step"),
        ("variant=slow steps=9", "slow"),
        ("variant=slow algo.lr=0.1", None),
        ("variant=n_step buffer.n_step=5", None),
        ("variant=per algo=c51", None),
        ("variant=per experiment=doubled", None),
    ],
)
def test_a_variant_keeps_its_name_while_that_is_true(overrides, name, tmp_path):
    files = {
        "variant/slow": GLOBAL + "steps: 5\nalgo: {lr: 1e-5}",
        "experiment/doubled": GLOBAL + "defaults: [{override /algo: double_dqn}]",
    }
    assert config(overrides, config_dir=written(tmp_path, files)).variant == name
