import hydra
import pytest
from helpers import ROOT, SEVEN, config, grid, toy
from omegaconf import OmegaConf

from rl_sweeps.cli import main
from rl_sweeps.composition.catalogue import Catalogue
from rl_sweeps.composition.groups import Composer
from rl_sweeps.config.run import RunConfig
from rl_sweeps.labels import method_name


def methods(overrides):
    return [method_name(each.model_dump()) for each in grid(overrides).configs.values()]


def test_variants_are_overlays():
    assert methods(f"variant={','.join(SEVEN)},combined,drdqn,rainbow") == [
        "dqn",
        "double_dqn",
        "dqn+dueling",
        "dqn+per",
        "dqn+3-step",
        "dqn+noisy",
        "dqn+recurrent",
        "double_dqn+dueling+per+noisy+3-step",
        "double_dqn+recurrent",
        "c51+dueling+per+noisy+3-step",
    ]
    assert config("variant=rainbow").algo.double


def test_variants_share_their_envs_recipe():
    configs = grid(f"env=pong variant={','.join(SEVEN)}").configs.values()
    assert len({(each.steps, each.algo.lr, each.algo.batch_size) for each in configs}) == 1


def test_an_algo_brings_its_defaults_and_the_command_line_wins():
    assert [o.name for o in config("algo=q_learning").options.values()][:5] == [
        "frozen_lake_4x4",
        "q_learning",
        "table",
        "none",
        "epsilon_greedy",
    ]
    chosen = config("algo.lr=0.5 env=pong recipe=nature variant=combined buffer=uniform steps=1e6")
    assert (chosen.algo.lr, chosen.algo.optimizer, chosen.steps) == (0.5, "rmsprop", 10**6)
    assert (chosen.buffer.name, chosen.variant) == ("uniform", None)
    assert config("algo=value_iteration device=cpu num_envs=1") == config("algo=value_iteration")
    assert config("steps=1_000_000").steps == 10**6
    assert config("env=atari env.game=MsPacman").env.game == "ms_pacman"
    assert config("exploration.decay_steps=${steps} steps=77").exploration.decay_steps == 77


def test_impossible_combinations_are_left_out_and_equal_ones_merged():
    found = grid(
        "algo=q_learning,sarsa buffer=none,per exploration=epsilon_greedy,noisy seed=0,1,1"
    )
    assert len(found.configs) == 3 and found.merged == 3
    assert len(found.left_out) == 5
    assert any("layers" in reason for reason in found.left_out.values())
    assert methods("buffer=uniform,per buffer.alpha=0.5,0.7") == ["dqn", "dqn+per", "dqn+per"]
    assert config("variant=per").identity() == config("buffer=per device=cpu seed=3").identity()


@pytest.mark.parametrize(
    ("experiment", "runs"),
    [
        ("frozen_lake_tabular", 60),
        ("space_invaders_ladder", 15),
        ("recurrent_atari", 48),
        ("atari_ablation", 140),
        ("dqn_vs_policy_gradient", 20),
        ("classic_ablation", 160),
    ],
)
def test_every_experiment_plans_cleanly(experiment, runs):
    found = grid(f"experiment={experiment}")
    assert (sum(map(len, found.seeds.values())), found.left_out, found.merged) == (runs, {}, 0)


def test_every_env_has_settings_for_every_family():
    envs = set(Catalogue().options("env")) - {"atari", "gym", "minatar"}
    assert len(grid(f"env={','.join(envs)} algo=c51,a2c,pqn").configs) == 3 * len(envs)
    assert len(grid("env=minatar env.game=breakout algo=c51,a2c").configs) == 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("algo=dqm", "Did you mean 'dqn'?"),
        ("variant=Rainbow", "Did you mean 'rainbow'?"),
        ("recipe=natur", "Did you mean 'nature'?"),
        ("env=atari env.game=breakuot", "Did you mean 'breakout'?"),
        ("env=atari", "add env.game="),
        ("env=gym env.id=CartPol-v1", "Did you mean 'CartPole-v1'?"),
        ("env=gym env.id=nowhere:Env-v0", "Cannot import 'nowhere'"),
        ("env=gym env.id=CartPole-v1 env.kwargs.typo=1", "Check env.kwargs"),
        ("env=gym env.id=Pendulum-v1", "continuous action space"),
        ("algo.gama=0.9", "Did you mean 'algo.gamma'?"),
        ("+typo=1", "Unknown field 'typo'"),
        ("algo.gamma=1.5", "less than or equal to 1"),
        ("algo.lr=nan", "finite"),
        ("steps=1.5", "steps=1.5 is not valid"),
        ("steps=true", "steps=True is not valid"),
        ("steps=null", "needs a budget"),
        ("-m seed=0,-1", "seed=-1 is not valid"),
        ("network.hidden=[0]", "network.hidden"),
        ("-m steps=1,000", "Write 1_000"),
        ("seed=0,1", "add -m"),
        ("steps", "Write key=value"),
        ("-m seed=range(1000000000000)", "the limit is 100,000"),
        ("-m seed=range(0)", "has no values"),
        ("algo=q_learning exploration=noisy", "layers"),
        ("algo=q_learning env=cartpole", "needs discrete states"),
        ("algo=value_iteration env=blackjack", "publishes none"),
        ("algo=sarsa buffer=per", "off-policy"),
        ("algo=reinforce buffer=per", "off-policy"),
        ("algo=monte_carlo buffer.n_step=3", "no n-step target"),
        ("algo=a2c network=dueling", "action values"),
        ("algo=a2c recipe=nature", "no settings for a2c"),
        ("buffer=none", "learns from replay"),
        ("network=table", "not a table"),
        ("algo=q_learning steps=100", "steps has no effect with algo=q_learning"),
        ("buffer.alpha=0.5", "no effect with buffer=uniform"),
        ("algo=c51 algo.v_min=200", "below v_max"),
        ("buffer.capacity=10", "too small"),
        ("env=pong steps=1e9 buffer.capacity=1e9", "Lower buffer.capacity"),
        ("device=cuda:99", "device=auto"),
        ("device=tpu", "device=tpu is not valid"),
        ("algo=sarsa env.map=missing.txt", "Cannot read the map"),
        ("sweep=../up", "sweep=../up is not valid"),
        ("hydra.job.env_set.A=1", "not supported"),
        ("hydra/launcher=slurm hydra.launcher.partiton=a", "Did you mean 'partition'?"),
        (f"{toy('Counting')} network.input_scale=[1,2]", "one for each entry"),
    ],
)
def test_bad_input_gets_a_short_message_before_anything_is_written(
    overrides, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(["run", *overrides.split()]) == 2
    error = capsys.readouterr().err
    assert message in error and len(error) < 600
    assert not list(tmp_path.iterdir())


def test_a_dry_run_prints_the_plan_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["run", "env=pong", "-m", "buffer=per,none", "dry_run=true"]) == 0
    printed = capsys.readouterr().out
    assert "learns from replay" in printed and " 7.4 GB" in printed
    assert not list(tmp_path.iterdir())


def test_a_typo_in_a_users_yaml_is_named(tmp_path, capsys):
    (tmp_path / "buffer").mkdir()
    (tmp_path / "buffer/mine.yaml").write_bytes(b"\xef\xbb\xbfkind: per\r\n\r\nalhpa: 0.5\r\n")
    assert main(["run", "--config-dir", str(tmp_path), "buffer=mine"]) == 2
    assert "Did you mean 'buffer.alpha'?" in capsys.readouterr().err


def test_the_users_configs_may_come_from_a_package():
    from_package = config("hydra.searchpath=[pkg://my_lab.conf] env=corridor")
    assert from_package == config("env=corridor", config_dir=ROOT / "examples/my_lab/conf")


def test_the_files_merge_as_they_do_in_hydra():
    composer = Composer(Catalogue())
    for choices in (
        {"variant": "rainbow", "env": "frozen_lake_8x8"},
        {"algo": "sarsa"},
        {"experiment": "space_invaders_ladder", "variant": "ladder/per"},
        {"variant": "rainbow"},
    ):
        with hydra.initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
            expected = hydra.compose("config", [f"{key}={value}" for key, value in choices.items()])
        ours = dict(composer.compose(choices).settings)
        del ours["hydra"]
        assert ours == OmegaConf.to_container(expected)


def test_a_setting_that_a_later_release_adds_renames_no_run():
    class Later(RunConfig):
        added: int = 7

    settings = config("variant=per").model_dump()
    assert Later(**settings).stem() == RunConfig(**settings).stem()
    assert Later(**settings, added=8).stem() != RunConfig(**settings).stem()
