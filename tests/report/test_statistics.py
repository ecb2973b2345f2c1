import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rl_sweeps.report import statistics

MEANS, SPREADS = np.array([0.2, 0.5, 0.7, 1.1]), np.array([0.1, 0.3, 0.2, 0.4])


def mean(scores):
    return statistics.mean_of([dict(enumerate(scores))])


def difference(after, before):
    return statistics.difference([mean(after)], [mean(before)])


def test_hand_worked_mean_and_difference():
    assert statistics.average([mean([1, 2, 3])]) == pytest.approx((2, -0.4841, 4.4841), abs=1e-4)
    estimate, p_value = difference([5, 6, 7], [1, 2, 3])
    reach = 2.7764 * (2 / 3) ** 0.5
    assert estimate == pytest.approx((4, 4 - reach, 4 + reach), abs=1e-3)
    assert p_value == pytest.approx(0.00805, abs=1e-5)


def test_welchs_test_is_scipys():
    after, before = np.random.default_rng(0).normal(size=(2, 9)) * [[1], [5]]
    expected = stats.ttest_ind(after, before[:5], equal_var=False)
    estimate, p_value = difference(after, before[:5])
    assert (*estimate[1:], p_value) == pytest.approx(
        (*expected.confidence_interval(), expected.pvalue)
    )


def test_cells_that_share_seeds_are_averaged_seed_by_seed():
    cells = np.random.default_rng(0).normal(size=(3, 6))
    pooled = statistics.mean_of([dict(enumerate(cell)) for cell in cells])
    assert pooled == pytest.approx(mean(cells.mean(0)))


def test_constant_scores_differ_no_more_surely_than_coins_could():
    assert difference([0.1 + 0.2] * 5, [0.3] * 5) == ((0, 0, 0), 1)
    assert difference([0.7] * 5, [0.1] * 5)[1] == 2 / 2**10


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03], [1, 1, 1]) == pytest.approx([0.06, 0.03, 0.06])
    assert statistics.holm([0.04, 0.01], [9, 1]) == pytest.approx([0.04 * 10 / 9] * 2)


def test_the_seeds_that_would_decide_do_so_four_times_in_five():
    seen = [statistics.Mean(value, 1 / 5, 5) for value in (0.75, 0)]
    seeds = statistics.seeds_needed(seen[:1], seen[1:], 0.05)
    after, before = np.random.default_rng(0).normal(size=(2, seeds, 4000))
    power = np.mean(stats.ttest_ind(after + 0.75, before, equal_var=False).pvalue < 0.05)
    assert seeds == 30 and 0.79 < power < 0.85


def test_hand_worked_aggregates():
    ours, theirs = (
        [np.array([1.0, 2, 3, 4]), np.array([0.0, 5, 6, 100])],
        [np.array([2.0]), np.array([9.0])],
    )
    assert statistics.iqm(ours) == pytest.approx(3.5)
    assert statistics.improvement_probability(ours, theirs).value == (2.5 / 4 + 1 / 4) / 2
    assert statistics.performance_profile(ours, np.array([0, 4])).tolist() == [7 / 8, 3 / 8]
    assert statistics.iqm([np.zeros(2), np.ones(50)]) == pytest.approx(0.5)  # Envs weigh the same.


@given(st.integers(1, 9), st.integers(0, 999))
def test_the_iqm_is_a_trimmed_mean(seeds, seed):
    scores = np.random.default_rng(seed).normal(size=(4, seeds))
    assert statistics.iqm(list(scores)) == pytest.approx(stats.trim_mean(scores.ravel(), 0.25))


@pytest.mark.parametrize("seeds", [5, pytest.param(10, marks=pytest.mark.slow)])
@pytest.mark.parametrize("skewed", [False, True])
def test_intervals_cover_the_truth_about_95_percent_of_the_time(seeds, skewed):
    generator = np.random.default_rng(0)

    def draw(count, shift=0.0):
        noise = generator.normal(size=(4, count))
        noise = (np.exp(0.4 * noise) - np.exp(0.08)) / 0.45 if skewed else noise
        return list(MEANS[:, None] + shift + SPREADS[:, None] * noise)

    def across_envs():
        sides = [[mean(env) for env in draw(seeds, shift)] for shift in (0.15, 0)]
        return statistics.difference(*sides)[0]

    chance = np.mean(np.array(draw(200_000, 0.15)) > np.array(draw(200_000)))
    for truth, interval, trials, highest in (
        (MEANS[1], lambda: statistics.average([mean(draw(seeds)[1])]), 6000, 0.975),
        (0.3, lambda: difference(*draw(seeds)[1::-1])[0], 6000, 0.975),
        (0.15, across_envs, 2000, 0.975),
        (statistics.iqm(draw(200_000)), lambda: statistics.iqm_interval(draw(seeds)), 600, 0.975),
        (
            chance,
            lambda: statistics.improvement_probability(draw(seeds, 0.15), draw(seeds)),
            3000,
            0.98,
        ),
    ):
        coverage = np.mean(
            [low <= truth <= high for _, low, high in (interval() for _ in range(trials))]
        )
        assert 0.925 <= coverage <= highest
