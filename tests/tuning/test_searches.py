"""What is tuned, which trials are proposed, and which wins. Nothing here trains."""

import itertools
import math

import pytest
from helpers import grid
from own_configs import GLOBAL, written

from rl_sweeps import UserError
from rl_sweeps.composition.ranges import TUNING_SEEDS, Range, TuneSettings
from rl_sweeps.sweeps import trials
from rl_sweeps.sweeps.trials import propose, round_ends, winner

LR = "algo.lr=tag(log,interval(1e-4,1e-2))"


def searches(overrides, **options):
    return list(grid(overrides, **options).tuning.searches.values())


def trial(*scores, failed=0, area=0.0):
    return {"scores": list(scores), "areas": [area] * len(scores), "failed": failed}


def test_ranges_are_tuned_and_listed_values_are_compared():
    plain, per = searches(
        f"buffer=uniform,per {LR} buffer.alpha=interval(0,1) algo.batch_size=interval(7.5,64) "
        "network.hidden=tag(tune,choice([8],[8,8]))"
    )
    assert per.ranges == {
        "algo.batch_size": Range(low=8, high=64, integer=True),
        "algo.lr": Range(low=1e-4, high=1e-2, log=True),
        "buffer.alpha": Range(low=0, high=1),
        "network.hidden": Range(choices=[[8], [8, 8]]),
    }
    assert per.ranges.keys() - plain.ranges.keys() == {"buffer.alpha"}
    assert grid("algo.lr=choice(0.1,0.2)").tuning is None


def test_each_env_is_tuned_apart_unless_they_share():
    words = f"env=cartpole,acrobot variant=dqn,per {LR}"
    assert [len(each.targets) for each in searches(words)] == [1, 1, 1, 1]
    assert [len(each.targets) for each in searches(f"{words} tune.shared=true")] == [2, 2]


def test_the_standard_space_fits_each_family_and_spares_what_defines_a_method(tmp_path):
    found = searches(
        "env=frozen_lake_4x4 algo=dqn,a2c,sarsa,monte_carlo,value_iteration tune=standard"
    )
    assert ["algo.lr" in each.ranges for each in found] == [True, True, True, False, False]
    assert all(
        each.ranges for each in searches("algo=glob(*,exclude=*_iteration) env=taxi tune=standard")
    )
    assert found[3].ranges and not found[4].ranges
    written(tmp_path, {"variant/slow": GLOBAL + "algo: {target_sync_steps: 5000}"})
    (slow,) = searches(
        "variant=slow tune=standard exploration.end=0.1 algo.lr=interval(0.1,0.2)",
        config_dir=tmp_path,
    )
    assert slow.ranges == {"algo.lr": Range(low=0.1, high=0.2)}


def test_an_experiment_may_tune(tmp_path):
    axes = "hydra: {sweeper: {params: {buffer: 'uniform,per', algo.gamma: 'interval(0.9,1)'}}}"
    written(tmp_path, {"experiment/e": f"{GLOBAL}defaults: [{{override /tune: standard}}]\n{axes}"})
    found = searches("experiment=e", config_dir=tmp_path)
    assert [{"algo.gamma", "algo.lr"} < each.ranges.keys() for each in found] == [True, True]


def test_a_setting_that_refers_to_a_tuned_one_follows_it(monkeypatch):
    monkeypatch.setenv("END", "0.25")
    (search,) = searches(
        "algo=sarsa algo.lr=interval(0.1,1) algo.final_lr=${algo.lr} exploration.end=${oc.env:END}"
    )
    monkeypatch.delenv("END")
    config = search.targets[0].config({"algo.lr": 0.3}, "tuning")
    assert (config.algo.final_lr, config.exploration.end) == (0.3, 0.25)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("tune.trials=4", "nothing to tune"),
        ("algo=value_iteration tune=standard", "nothing to tune"),
        (f"{LR} tune.trails=4", "Did you mean 'trials'?"),
        (f"{LR} tune.trials=1e6", "the limit is 100,000"),
        (f"{LR} seed={TUNING_SEEDS[1]}", "kept for tuning"),
        ("algo.lr=tag(log,interval(0,1))", "above 0"),
        ("algo.lr=tag(lg,interval(1,2))", "Did you mean log?"),
        ("algo.lr=interval(2,1)", "the lower one first"),
        ("algo.gamma=interval(0.5,1.5)", "algo.gamma=1.5 is not valid"),
        ("buffer.capacity=interval(1,1e5)", "too small"),
        ("buffer.alpha=interval(0,1)", "no effect with buffer=uniform"),
        ("lr=interval(0.1,1)", "Did you mean 'algo.lr'?"),
        ("steps=interval(10,20)", "cannot be tuned"),
        ("seed=interval(0,9)", "cannot be tuned"),
        ("buffer=tag(tune,choice(per,uniform))", "is a group"),
        ("algo=monte_carlo buffer.n_step=interval(1,3)", "no n-step target"),
    ],
)
def test_a_bad_search_is_refused_before_any_trial(overrides, message):
    with pytest.raises(UserError) as refusal:
        grid(overrides)
    assert message in str(refusal.value)


def test_rounds():
    def ends(count, rounds):
        return round_ends(TuneSettings(trials=count, rounds=rounds))

    assert [ends(16, 3), ends(16, 1), ends(5, 3), ends(1, 3)] == [[8, 12, 16], [16], [3, 4, 5], [1]]


def test_a_failed_seed_outweighs_any_score_and_speed_breaks_ties():
    assert winner([trial(None, failed=3), trial(500, failed=1), trial(9), trial(8)], False) == 2
    assert winner([trial(9), trial(8), trial(None, failed=3)], True) == 1
    assert winner([trial(500, area=300), trial(500, area=400), trial(499, area=490)], False) == 1
    assert winner([trial(None, failed=3)], False) is None


def test_envs_that_share_a_search_count_alike():
    assert winner([trial(1000, 0.0), trial(900, 1.0), trial(0, 0.5)], False) == 1


def searched(ranges, score, count):
    done = []
    for end in round_ends(TuneSettings(trials=count)):
        fresh = propose(ranges, done, end - len(done), False)
        done += [each | trial(score(each["values"])) for each in fresh]
    return done


def test_the_first_round_covers_the_range_and_later_ones_close_in():
    ranges = {"lr": Range(low=1e-8, high=1, log=True)}
    done = searched(ranges, lambda values: -abs(math.log10(values["lr"]) + 2.5), 16)
    assert sorted(math.floor(math.log10(each["values"]["lr"])) for each in done[:8]) == [
        *range(-8, 0)
    ]
    first, later = (sum(each["scores"][0] for each in half) for half in (done[:8], done[8:]))
    assert later > first
    assert done == searched(ranges, lambda values: -abs(math.log10(values["lr"]) + 2.5), 16)


def test_while_every_trial_ties_the_search_goes_on_spreading_out():
    done = searched({"x": Range(low=0, high=16), "c": Range(choices=[[1], None])}, lambda _: 0, 16)
    points = [0, *sorted(each["values"]["x"] for each in done), 16]
    assert max(after - before for before, after in itertools.pairwise(points)) <= 2


def test_the_sampler_is_shown_a_bounded_history(monkeypatch):
    shown, parameter = [], trials._parameter
    monkeypatch.setattr(trials, "_parameter", lambda *args: shown.append(1) or parameter(*args))
    done = [{"values": {"x": i / 5000}} | trial(i) for i in range(5000)]
    (proposed,) = propose({"x": Range(low=0, high=1)}, done, 1, False)
    assert len(shown) <= trials.BEST_SHOWN + trials.OTHERS_SHOWN
    assert proposed["values"]["x"] > 0.8


def test_the_edge_of_a_range_is_judged_on_its_own_scale():
    span = Range(low=1e-4, high=1, log=True)
    assert [span.is_at_edge(x) for x in (1.2e-4, 1e-3, 0.5, 0.9)] == [True, False, False, True]
