"""Which sections of a recipe, or of a search space, apply to a run."""

import shlex
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from rl_sweeps.composition.catalogue import Catalogue
from rl_sweeps.composition.overrides import parse, spelled
from rl_sweeps.composition.tree import Tree, field_of
from rl_sweeps.config.algo import AlgoOption
from rl_sweeps.config.run import GROUPS
from rl_sweeps.config.validation import every_field, nearest_field
from rl_sweeps.errors import UserError, suggestion

OBSERVATIONS = ("vectors", "images")  # An env with no image counts as one of vectors.


def named_sections(
    sections: Tree, algo: type[AlgoOption], choices: Mapping[str, str], images: bool
) -> list[Tree]:
    """From the most general to the most particular.

    Those for a kind of observation come first, so that a recipe which builds on `general` overrules
    them with a plain `all` or `deep_q`.
    """
    names = [name for name in dict.fromkeys((algo.FAMILY, algo.KIND, choices["algo"])) if name]
    titles = [f"{OBSERVATIONS[images]}/{name}" for name in ("all", *names)]
    titles += ["all", *names, *(f"{name}/{choices['env']}" for name in ("all", *names))]
    return [sections[title] or {} for title in titles if title in sections]


@cache
def conditions(title: str) -> dict[str, Any]:
    """What a title such as `buffer=per buffer.n_step=3` asks of a run."""
    try:
        axes = parse(shlex.split(title))
    except (UserError, ValueError) as error:
        raise UserError(f"Cannot read the section '{title}'. {error}") from error
    if any(axis.swept for axis in axes.values()):
        raise UserError(f"The section '{title}' may give only one value for each key.")
    return {key: axis.values[0] for key, axis in axes.items()}


def title_of(wanted: Mapping[str, Any]) -> str:
    return shlex.join(f"{key}={spelled(value)}" for key, value in wanted.items())


def conditional_sections(sections: Tree, value_of: Callable[[str], Any]) -> list[Tree]:
    """Those whose conditions hold, the ones with the fewest first."""

    def holds(key: str, wanted: Any) -> bool:
        return value_of(key) == wanted or spelled(value_of(key)) == spelled(wanted)

    titles = sorted((t for t in sections if "=" in t), key=lambda title: len(conditions(title)))
    return [sections[t] or {} for t in titles if all(holds(*c) for c in conditions(t).items())]


def check_sections(sections: Any, place: str, catalogue: Catalogue) -> None:
    if not isinstance(sections, dict):
        raise UserError(
            f"In {place}, choose a recipe in `defaults`, as `- override /recipe: NAME`."
        )
    families = {option.FAMILY for option in AlgoOption.family() if hasattr(option, "FAMILY")}
    algos = {"all", *families, *AlgoOption.kinds(), *catalogue.options("algo")}
    for title, section in sections.items():
        if "=" in str(title):
            _check_conditions(title, place, catalogue)
        elif problem := _title_problem(str(title), algos, catalogue):
            raise UserError(f"Unknown section '{title}' in {place}. {problem}")
        if not isinstance(section or {}, dict):
            raise UserError(f"In {place}, the section '{title}' must hold fields.")


def _title_problem(title: str, algos: set[str], catalogue: Catalogue) -> str | None:
    parts = title.split("/")
    if parts[0] in OBSERVATIONS:
        algo = "/".join(parts[1:])
        known = algo in algos or catalogue.has("algo", algo)
        return None if known else f"Add `all`, a family or an algo, as in '{parts[0]}/deep_q'."
    for cut in range(1, len(parts) + 1):  # An option's own name may have a slash.
        algo, env = "/".join(parts[:cut]), "/".join(parts[cut:])
        if algo in algos or catalogue.has("algo", algo):
            if not env or catalogue.has("env", env):
                return None
            return f"There is no env '{env}'. {suggestion(env, catalogue.options('env'))}"
    if groups := [group for group in GROUPS if catalogue.has(group, title)]:
        return f"Did you mean '{groups[0]}={title}'?"
    if any(name == title or name.startswith(f"{title}.") for name in every_field()):
        return "Fields belong inside a section, such as `all:` or `deep_q:`."
    return suggestion(parts[0], algos)


def _check_conditions(title: str, place: str, catalogue: Catalogue) -> None:
    wanted = conditions(title)
    own = {group for group in GROUPS if group in wanted}  # whose class may not be imported yet
    for key, value in wanted.items():
        try:
            if key in (*GROUPS, "variant"):
                catalogue.check(key, value)
            elif key == "seed":
                raise UserError("Seeds share their settings, so the seed cannot be a condition.")
            elif field_of(key) not in every_field() and key.partition(".")[0] not in own:
                hint = nearest_field(key, [*every_field(), *GROUPS])
                raise UserError(f"Unknown field '{key}'. {hint}")
        except UserError as error:
            raise UserError(f"In the section '{title}' of {place}: {error}") from error
