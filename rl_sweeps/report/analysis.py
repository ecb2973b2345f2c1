"""Every comparison that a report makes, with verdicts that share one error rate."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from rl_sweeps.errors import suggestion
from rl_sweeps.labels import differences
from rl_sweeps.report import statistics
from rl_sweeps.report.load import RunData
from rl_sweeps.report.pairs import Change, Pair, changes
from rl_sweeps.report.scores import Scores, meaning
from rl_sweeps.report.statistics import Estimate
from rl_sweeps.report.study import Cell, Panel, Study, is_effect
from rl_sweeps.report.suites import Scaled, equal_budgets, normalised, suites

# With fewer, not even a perfect separation of the seeds would be rare enough by chance.
MIN_SEEDS = 4
ALPHA = 0.05


class Comparison:
    """The mean difference within pairs of configurations, on one env or averaged over several."""

    def __init__(self, name: str, per_env: Sequence[tuple[Scaled, Sequence[Pair]]]) -> None:
        self.name, self.envs = name, len(per_env)
        self.pairs = [pair for _, pairs in per_env for pair in pairs]
        self._before, self._after = (
            [env.mean([pair[side] for pair in pairs]) for env, pairs in per_env] for side in (0, 1)
        )
        self.seeds = min(mean.seeds for mean in (*self._before, *self._after))
        self.is_tuned = any(mean.luck for mean in (*self._before, *self._after))
        estimate, self.raw_p = statistics.difference(self._after, self._before)
        widest = sum(env.range()[1] - env.range()[0] for env, _ in per_env) / self.envs
        self.estimate = estimate.within(-widest, widest)
        # A method against the baseline is often the same test as a component's effect.
        self.hypothesis = per_env[0][0].scores.asked, frozenset(map(frozenset, self.pairs))
        self.p_value: float | None = None  # adjusted for all the others, where it is tested
        self.level = ALPHA  # its own share of that

    @property
    def runs(self) -> list[RunData]:
        cells = dict.fromkeys(cell for pair in self.pairs for cell in pair)
        return [run for cell in cells for run in cell.runs]

    @property
    def decided(self) -> bool:
        return self.p_value is not None and self.p_value < ALPHA

    @property
    def verdict(self) -> str:
        if self.decided:
            return "higher" if self.estimate.value > 0 else "lower"
        return "too few seeds" if self.p_value is None else "not distinguishable"

    @cached_property
    def seeds_needed(self) -> int | None:
        """None if it is decided, if one seed gives no idea, or if the difference is too small."""
        if self.decided or self.seeds < 2:
            return None
        return statistics.seeds_needed(self._after, self._before, self.level)


@dataclass
class Standing:
    """The methods' places and the components' effects, by one score, on one env or across some."""

    meaning: str
    envs: list[Scaled]
    methods: dict[str, list[Cell]] = field(default_factory=dict)  # with a cell on every env
    baseline: str = ""
    against_baseline: dict[str, Comparison] = field(default_factory=dict)
    requested: list[Comparison] = field(default_factory=list)
    effects: dict[Change, Comparison] = field(default_factory=dict)

    @property
    def asked(self) -> str:
        return self.envs[0].scores.asked

    @property
    def comparisons(self) -> list[Comparison]:
        return [*self.effects.values(), *self.against_baseline.values(), *self.requested]

    @cached_property
    def limits(self) -> tuple[float, float]:
        lows, highs = zip(*(env.range() for env in self.envs), strict=True)
        return min(lows), max(highs)

    def by_seed(self, method: str) -> list[dict[int, float]]:
        return [env.of(cell) for env, cell in zip(self.envs, self.methods[method], strict=True)]

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return {
            method: statistics.average(
                [statistics.mean_of([env]) for env in self.by_seed(method)]
            ).within(*self.limits)
            for method in self.methods
        }

    @property
    def sign(self) -> int:
        """1 if more is better, as it is for any normalised score."""
        return self.envs[0].scores.sign if len(self.envs) == 1 else 1

    @cached_property
    def merits(self) -> dict[str, float]:
        return statistics.merits(self.estimates, self.sign)

    @property
    def ranking(self) -> list[str]:
        return sorted(self.methods, key=lambda method: -self.merits[method])

    def differences(self, method: str, other: str) -> list[str]:
        """Each setting in which they differ on some env, with the method's value."""
        values = defaultdict(list)
        for ours, theirs in zip(self.methods[method], self.methods[other], strict=True):
            for key in differences(ours.factors, theirs.factors):
                values[key].append(ours.spoken[key])
        return [f"{key}={' or '.join(dict.fromkeys(texts))}" for key, texts in values.items()]


def _standing(envs: list[Scaled], about: str, study: Study) -> Standing:
    standing, called = Standing(about, envs), study.config.called
    cells = [{cell.label: cell for cell in env.scores.counted} for env in envs]
    for method in study.methods:
        found = [env[method] for env in cells if method in env]
        if len(found) == len(envs) and equal_budgets(found):
            standing.methods[method] = found
    if not standing.methods:
        return standing

    def compare(ours: str, theirs: str) -> Comparison:
        pairs = zip(envs, standing.methods[theirs], standing.methods[ours], strict=True)
        name = called(f"{called(ours)} in place of {called(theirs)}")
        return Comparison(name, [(env, [(before, after)]) for env, before, after in pairs])

    present = standing.methods.keys()
    baseline = study.baseline if study.baseline in present else next(iter(present))
    standing.baseline = baseline
    standing.against_baseline = {m: compare(m, baseline) for m in present if m != baseline}
    standing.requested = [compare(*two) for two in study.config.compare if present >= set(two)]

    per_change = defaultdict(list)
    for env, reference in zip(envs, standing.methods[baseline], strict=True):
        for change, pairs in changes(list(env.scores.counted), reference).items():
            per_change[change].append((env, pairs))
    for change, per_env in per_change.items():
        if len(per_env) >= min(2, len(envs)):
            name = called(change.name(per_env[0][1][0]))
            standing.effects[change] = Comparison(name, per_env)
    return standing


def _adjust(comparisons: list[Comparison]) -> None:
    """A test across envs has as large a share of the error rate as its single envs together."""
    tests = {each.hypothesis: each for each in comparisons if each.seeds >= MIN_SEEDS}
    weights = [test.envs for test in tests.values()]
    adjusted = statistics.holm([test.raw_p for test in tests.values()], weights)
    p_values = dict(zip(tests, map(float, adjusted), strict=True))
    total = sum({each.hypothesis: each.envs for each in comparisons}.values())
    for each in comparisons:
        each.p_value, each.level = p_values.get(each.hypothesis), ALPHA * each.envs / total


@dataclass
class Analysis:
    """Each list has a standing for each of the config's scores that its envs have."""

    across: list[list[Standing]]
    within: dict[Panel, list[Standing]]
    scores: dict[Panel, dict[str, Scores]]

    @property
    def averaged(self) -> set[Panel]:
        return {env.scores.panel for standings in self.across for env in standings[0].envs}

    @property
    def standings(self) -> list[Standing]:
        return [standing for scope in (*self.across, *self.within.values()) for standing in scope]


def analyse(study: Study) -> Analysis:
    config = study.config
    scores = {p: {name: Scores(p, name, config) for name in config.score} for p in study.panels}
    within = {
        panel: [_standing([Scaled(s)], s.meaning, study) for s in each.values() if s.counted]
        for panel, each in scores.items()
    }
    across = []
    for panels in suites(study.panels):
        standings = []
        for name in scores[panels[0]]:
            envs = [normalised(scores[p][name]) for p in panels if scores[p][name].counted]
            if len(envs) > 1:
                standings.append(_standing(envs, f"normalised {meaning(name, config)}", study))
        if standings := [standing for standing in standings if standing.methods]:
            across.append(standings)
    analysis = Analysis(across, within, scores)
    comparisons = [each for standing in analysis.standings for each in standing.comparisons]
    names = {each.name for each in comparisons}
    for name in filter(is_effect, config.names):  # It may yet appear, or `keep` left it out.
        if config.called(name) not in names:
            study.problems.append(f"names: no effect is called '{name}'. {suggestion(name, names)}")
    _adjust(comparisons)
    return analysis
