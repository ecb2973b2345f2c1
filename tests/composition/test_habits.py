"""What a user of Hydra types without thinking."""

import os
import re
import subprocess
import sys

import hydra
import numpy as np
import pytest
import yaml
from helpers import ROOT, config, grid, planned
from own_configs import GLOBAL, Recent, written

import rl_sweeps
from rl_sweeps import UserError
from rl_sweeps.agents.seams import Bootstrap
from rl_sweeps.cli import main
from rl_sweeps.composition.grid import expand, launch_only


class Gap(Bootstrap):
    def __init__(self, alpha: float = 0.1):
        self.alpha = alpha


@pytest.fixture
def printed(capsys):
    def run(words):
        assert main(["run", *words.split()]) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "defaults",
    [
        "[{env: acrobot}, {buffer: uniform}, _self_]",
        "[config, {override env: acrobot}, {override hydra/job_logging: colorlog}]",
    ],
)
def test_a_primary_config_is_laid_over_the_defaults(defaults, tmp_path, printed):
    text = f"defaults: {defaults}\nsteps: 123\nhydra: {{searchpath: ['pkg://my_lab.conf']}}"
    written(tmp_path, {"mine": text, "config": text})
    for flags in ("--config-name mine --config-path", "-cn mine.yaml -cd", "-cp"):
        found = yaml.safe_load(printed(f"{flags} {tmp_path} variant=per network=normed -c job"))
        assert (found["env"]["name"], found["steps"]) == ("acrobot", 123)
        assert (found["buffer"]["name"], found["network"]["name"]) == ("per", "normed")


def test_a_config_path_may_replace_built_in_files_or_be_a_runs_folder(tmp_path):
    written(tmp_path, {"conf/buffer/per": "kind: per\nalpha: 0.1"})
    assert config("buffer=per", config_path=tmp_path / "conf").buffer.alpha == 0.1
    assert config("", config_path=ROOT / "conf") == config("")
    (folder,) = planned("variant=rainbow steps=99", tmp_path)
    assert config("", config_path=folder.path, config_name="config") == folder.config()
    with pytest.raises(UserError, match="no config named absent"):
        grid("", config_name="absent")


def test_the_flags_that_print(printed):
    assert yaml.safe_load(printed("--cfg job --package algo algo.lr=0.5"))["lr"] == 0.5
    assert (
        yaml.safe_load(printed("--cfg job --resolve log.rows=${steps}"))["log"]["rows"] == 100_000
    )
    assert yaml.safe_load(printed("--cfg algo=a2c"))["algo"]["kind"] == "a2c"
    launcher = yaml.safe_load(printed("--cfg hydra -p hydra.launcher hydra/launcher=slurm"))
    assert launcher["kind"] == "slurm"
    assert {"hydra", "algo"} <= yaml.safe_load(printed("--cfg all")).keys()
    assert re.search(
        r"variant/per +\S+conf/variant/per.yaml", printed("--info defaults variant=per")
    )
    assert str(ROOT / "conf") in printed("--info searchpath")
    assert "Defaults List" in printed("--info")


def test_a_tilde_deletes(tmp_path):
    assert config("~network.input_scale").network.input_scale is None
    assert config("~algo.lr=4e-3").algo.lr == 2.5e-4
    assert (
        config(
            "env=corridor ~env.kwargs.length", config_dir=ROOT / "examples/my_lab/conf"
        ).env.kwargs
        == {}
    )
    assert config("~variant ~experiment") == config("")
    assert len(grid("experiment=atari_ablation env=cartpole ~variant ~seed").configs) == 1
    for words, message in (
        ("~algo.lr=1", "its value is 0.004"),
        ("~algo.target_tau", "no file sets"),
        ("~algo", "needs its algo"),
    ):
        with pytest.raises(UserError, match=message):
            grid(words)


def test_a_folder_of_the_users_is_a_group(tmp_path):
    written(tmp_path, {"debug/short": GLOBAL + "steps: 12", "report/report": "score: auc"})
    assert config("+debug=short report=false", config_dir=tmp_path).steps == 12


def test_hydras_folders_place_the_sweep(tmp_path):
    dirs = (
        "hydra: {run: {dir: 'one/${env.name}'}, sweep: {dir: many/b, subdir: '${hydra.job.num}'}}"
    )
    written(tmp_path, {"experiment/e": GLOBAL + dirs})

    def place(words, multirun):
        found = expand(words.split(), multirun=multirun, config_dir=tmp_path)
        return found.launch.output_dir, found.launch.sweep

    assert place("experiment=e", False) == ("one", "cartpole")
    assert place("experiment=e", True) == ("many", "b")
    assert place("experiment=e hydra.run.dir=x/2027_01", False) == ("x", "2027_01")
    assert place("experiment=e output_dir=y", True) == ("y", None)
    assert "hydra.sweep.subdir" in grid("experiment=e", config_dir=tmp_path).notes[0]


def test_a_class_is_named_by_target_or_by_its_path_alone(tmp_path, monkeypatch):
    written(tmp_path, {"buffer/mine": "_target_: own_configs.Recent\nshare: 0.25"})
    named = config("buffer=mine", config_dir=tmp_path)
    assert (named.buffer.name, type(named.buffer), named.buffer.share) == ("mine", Recent, 0.25)
    typed = config("buffer._target_=own_configs.Recent buffer.share=0.25")
    assert (typed.buffer.name, typed.identity()) == ("Recent", named.identity())
    swept = grid("buffer=uniform,own_configs:Recent buffer.share=0.5,0.9").configs.values()
    assert [each.buffer.name for each in swept] == ["uniform", "Recent", "Recent"]
    monkeypatch.setattr(sys.modules["__main__"], "Gap", Gap, raising=False)
    ideas = grid("bootstrap=max,__main__:Gap bootstrap.alpha=0.5,0.9").configs.values()
    assert [(each.bootstrap.name, getattr(each.bootstrap, "alpha", None)) for each in ideas] == [
        ("max", None),
        ("Gap", 0.5),
        ("Gap", 0.9),
    ]
    assert config("algo=own_configs:OwnQ").network.name == "table"
    assert config("env=own_configs:Echo-v0 algo=sarsa").env.id == "own_configs:Echo-v0"


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("slurm", "defaults: [submitit_slurm]"),
        (
            "submitit_slurm",
            "_target_: hydra_plugins.hydra_submitit_launcher.submitit_launcher.SlurmLauncher",
        ),
    ],
)
def test_a_labs_launcher_file_works(name, start, tmp_path):
    fields = "\nsubmitit_folder: ${hydra.sweep.dir}/.submitit/%j\nname: ${hydra.job.name}\nqos: a"
    written(tmp_path, {f"hydra/launcher/{name}": start + fields})
    launcher = launch_only([f"hydra/launcher={name}"], config_dir=tmp_path)[1]
    assert (launcher.kind, launcher.qos, launcher.name) == ("slurm", "a", "${hydra.job.name}")
    assert launcher.submitit_folder == "${hydra.sweep.dir}/.submitit/%j"


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("# Mine.\n" + GLOBAL, "must be the first line"),
        ("---\n" + GLOBAL, "must be the first line"),
        ("", "make `# @package _global_` its first line"),
    ],
)
def test_a_misplaced_package_line_is_named(start, message, tmp_path):
    with pytest.raises(UserError, match=message):
        grid("variant=v", config_dir=written(tmp_path, {"variant/v": start + "steps: 5"}))


def test_a_package_line_may_follow_a_byte_order_mark_and_blank_lines(tmp_path):
    written(tmp_path, {"variant/v": "\ufeff\r\n# @package _global_\r\n---\r\nsteps: 5\r\n"})
    assert config("variant=v", config_dir=tmp_path).steps == 5


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        ("algorithm=dqn", "'algo='"),
        ("method=rainbow", "'variant='"),
        ("lr=0.1", "'algo.lr'"),
        ("learning_rate=0.1", "'algo.lr'"),
        ("algo.n_step=3", "'buffer.n_step'"),
        ("batchsize=3", "'algo.batch_size'"),
        ("seeds=3", "'seed'"),
        ("partition=gpu", "'hydra.launcher.partition'"),
    ],
)
def test_a_guess_is_answered_with_the_one_name_that_was_meant(word, meant):
    with pytest.raises(UserError, match=f"Did you mean {meant}"):
        grid(word)


def test_completion_offers_what_fits_the_line(printed, monkeypatch):
    def offered(line):
        monkeypatch.setenv("COMP_LINE", line)
        return printed("-sc query=bash").split()

    assert offered("python launch.py -m buffer=uniform,p") == ["buffer=uniform,per"]
    assert offered("rl-sweeps run buffer=per buffer.al") == ["buffer.alpha="]
    assert offered("rl-sweeps run buffer.al") == []
    assert offered("rl-sweeps run algo.loss=h") == ["algo.loss=huber"]
    assert offered(f"rl-sweeps run -cd {ROOT}/examples/my_lab/conf env=co") == ["env=corridor"]
    assert offered("rl-sweeps sta") == ["status"]
    assert offered("rl-sweeps run --mu") == ["--multirun"]


def test_completion_works_in_bash(printed):
    script = printed("-sc install=bash") + (
        'COMP_LINE="python launch.py algo=sar"; COMP_POINT=${#COMP_LINE}; COMP_WORDBREAKS=" ="\n'
        '_rl_sweeps; echo "${COMPREPLY[@]}"'
    )
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120
    found = subprocess.check_output(
        ["bash", "-c", script], cwd=ROOT, env=os.environ | {"PATH": path}
    )
    assert found == b"sarsa\n"


def test_a_mapping_says_the_same_as_words(tmp_path):
    mapping = {
        "buffer": ["per", Recent],
        "algo": {"lr": np.array([0.1, 0.2])},
        "network.hidden": [8, 8],
        "seed": range(2),
        "steps": "range(100,300,100)",
        "output_dir": tmp_path / "a, (b)",
    }
    words = (
        "buffer=per,own_configs:Recent algo.lr=0.1,0.2 network.hidden=[8,8] seed=0,1 steps=100,200"
    )
    found, expected = expand([mapping], multirun=True), grid(words)
    assert (found.configs, found.seeds) == (expected.configs, expected.seeds)
    assert found.launch.output_dir == str(tmp_path / "a, (b)")
    assert len(expand([{"network.hidden": [[8], [8, 8]]}], multirun=True).configs) == 2
    with pytest.raises(UserError, match="cannot store"):
        expand([{"env.kwargs.reward": lambda: 0}], multirun=True)


def test_python_runs_a_mapping_and_its_curves_have_their_settings(tmp_path):
    run = rl_sweeps.run({"algo": "sarsa", "algo.lr": 0.25, "episodes": 20, "output_dir": tmp_path})
    curves = rl_sweeps.load_sweep(run.path, curves=True)
    assert set(curves["algo.lr"]) == {0.25} and curves["env_steps"].is_monotonic_increasing


def test_an_edit_between_two_launches_in_one_process_counts(tmp_path):
    for buffer in ("per", "uniform"):
        written(tmp_path, {"variant/v": f"{GLOBAL}defaults: [{{override /buffer: {buffer}}}]"})
        assert config("variant=v hydra/launcher=basic", config_dir=tmp_path).buffer.name == buffer


def test_another_hydra_app_is_left_as_it_was(tmp_path):
    written(tmp_path, {"config": "theirs: 1"})
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert config("algo=sarsa").algo.name == "sarsa"
        assert hydra.compose("config") == {"theirs": 1}


def test_only_hydras_public_names_are_used():
    for path in (ROOT / "rl_sweeps/composition").glob("*.py"):
        private = re.findall(r"(?<!self)\._(?!_|target_)[a-z]\w*", path.read_text())
        assert not private, path
