"""The searches of a launch that tunes, as plain data from which any trial can be made later."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from rl_sweeps.composition.draft import CHOICES, Draft
from rl_sweeps.composition.interpolation import Resolver, escaped
from rl_sweeps.composition.overrides import from_word, spelled, types_in
from rl_sweeps.composition.ranges import Range, TuneSettings
from rl_sweeps.composition.recipes import conditional_sections, title_of
from rl_sweeps.composition.tree import ABSENT, Tree, assign, field_of, leaves, lookup, nested
from rl_sweeps.config.run import GROUPS, OPERATIONAL, RunConfig
from rl_sweeps.config.validation import plain, validated
from rl_sweeps.errors import UserError

# These set the task, the budget or the scoring, so trials that differ in them cannot be ranked.
UNTUNABLE = ("seed", "steps", "episodes", "env", "eval", "log", *OPERATIONAL)


class Target(BaseModel, defer_build=True):
    """One method on one env."""

    settings: Tree  # resolved, but for what refers to a tuned setting
    seeds: list[int]  # of its final runs
    recipe: Tree  # the sections that give its settings: the last is to take the winner's values

    def config(self, values: Mapping[str, Any], stage: str) -> RunConfig:
        settings = nested([*self.settings.items(), *values.items(), ("stage", stage)])
        return validated(Resolver()(settings))


class Search(BaseModel, defer_build=True):
    """One set of trials, with one winner. It has several targets when envs share it."""

    ranges: dict[str, Range]  # none for a method that has nothing to tune
    targets: list[Target]


class Tuning(BaseModel, defer_build=True):
    settings: TuneSettings
    searches: dict[str, Search]  # by the identities of their targets, which no seed affects

    def digest(self) -> str:
        """Equal for launches whose trials are the same."""
        asked = sorted((key, repr(search.ranges)) for key, search in self.searches.items())
        return hashlib.sha256(repr((self.settings, asked)).encode()).hexdigest()


def ranges_for(draft: Draft, typed: Mapping[str, Range], space: Tree) -> dict[str, Range]:
    """A space leaves alone what the command or an option's file sets, which defines the method."""
    sections = draft.named_in(space) + conditional_sections(space, draft.unconditional)
    fixed = {field_of(key) for key, _ in (*draft.files, *draft.overrides)}
    offered = {
        k: _range(k, text) for each in sections for k, text in leaves(each) if k not in fixed
    }
    ranges = {key: span for key, span in (offered | dict(typed)).items() if draft.reads(key, span)}
    for key, span in ranges.items():
        if key.partition(".")[0] in UNTUNABLE:
            raise UserError(
                f"{key} cannot be tuned: it is no part of the method. "
                f"To compare some values of it, list them as {key}=a,b."
            )
        types = types_in(draft.fields[field_of(key)].annotation)
        if int in types and float not in types:
            ranges[key] = span.whole(key)
    return dict(sorted(ranges.items()))


def _range(key: str, text: Any) -> Range:
    axis = from_word(f"{key}={text}")
    if not axis.swept or not axis.values:
        raise UserError(
            f"In tune.space, {key} needs a range, such as interval(0,1) or choice(1,2)."
        )
    return axis.values[0] if isinstance(axis.values[0], Range) else Range(choices=axis.values)


def probes(ranges: Mapping[str, Range]) -> list[Tree]:
    """Values that reach every end and choice, so that a bad range is refused before any trial."""
    extremes = {key: span.extremes() for key, span in ranges.items()}
    count = max(map(len, extremes.values()), default=1)
    return [{key: ends[i % len(ends)] for key, ends in extremes.items()} for i in range(count)]


@dataclass(frozen=True)
class Method:
    """A combination of a launch's listed values, which is tuned by itself."""

    cell: Tree
    draft: Draft
    ranges: dict[str, Range]
    probed: list[RunConfig]

    def target(self, seeds: Collection[int], told_apart_by: Collection[str]) -> Target:
        first, *others = map(plain, self.probed)
        settings = escaped(first)
        for key, value in leaves(self.draft.settings):
            follows_a_range = any(lookup(each, key) != lookup(first, key) for each in others)
            if follows_a_range and key not in self.ranges:
                assign(settings, key, value)
        draft = self.draft
        wanted = {key: draft.unconditional(key) for key in told_apart_by}
        wanted = {key: value for key, value in wanted.items() if value is not ABSENT}
        given = [field_of(key) for key, _ in (*draft.from_conditions, *draft.overrides)]
        own = nested(
            (key, lookup(settings, key))
            for key in given
            if key in draft.fields and key not in wanted
            if key.partition(".")[0] not in ("seed", *OPERATIONAL)
        )
        base = f"{draft.choices['algo']}/{draft.choices['env']}"
        recipe = {base: nested(draft.from_recipe), title_of(wanted): own}
        return Target(settings=settings, seeds=list(seeds), recipe=recipe)


def _distinctions(methods: list[Method]) -> list[str]:
    """The groups and fields whose values single out each of these, for a recipe's conditions."""
    keys = dict.fromkeys(GROUPS)
    for method in methods:
        draft = method.draft
        keys |= {field_of(key): None for key, _ in (*draft.files, *draft.overrides)}

    def varies(key: str) -> bool:
        values = [method.draft.unconditional(key) for method in methods]
        return len({spelled(value) for value in values if value is not ABSENT}) > 1

    labels = ("seed", *OPERATIONAL, *CHOICES)
    typed = {key for method in methods for key, _ in method.draft.overrides}
    always = {"env", "algo"} | typed & {"env.id", "env.game"}
    return [key for key in keys if key in always or (key not in labels and varies(key))]


def tuning_of(
    methods: Mapping[str, Method], seeds: Mapping[str, Collection[int]], settings: TuneSettings
) -> Tuning:
    """Both mappings are by identity."""
    peers, together = defaultdict(list), defaultdict(list)
    for identity, method in methods.items():
        peers[method.draft.choices["env"], method.draft.choices["algo"]].append(method)
        rest = {key: value for key, value in method.cell.items() if key.partition(".")[0] != "env"}
        together[repr((rest, method.ranges)) if settings.shared else identity].append(identity)
    distinctions = {
        id(m): keys for ms in peers.values() for keys in [_distinctions(ms)] for m in ms
    }
    searches = {}
    for identities in map(sorted, together.values()):
        targets = [methods[i].target(seeds[i], distinctions[id(methods[i])]) for i in identities]
        searches["-".join(identities)] = Search(
            ranges=methods[identities[0]].ranges, targets=targets
        )
    return Tuning(settings=settings, searches=searches)
