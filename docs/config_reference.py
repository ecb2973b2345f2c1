"""Prints docs/config.md from the schemas. `make docs` writes it, and a test keeps it true."""

import json

from rl_sweeps.composition.catalogue import ALL_GROUPS, Catalogue
from rl_sweeps.composition.ranges import TuneSettings
from rl_sweeps.config.launch import LAUNCHERS, LaunchSettings
from rl_sweeps.config.run import GROUPS, RunConfig
from rl_sweeps.config.validation import fields_of

INTRODUCTION = """# Config reference

`make docs` writes this page from the schemas. A default here applies only where the run's recipe
sets no value; `python launch.py --cfg job OVERRIDES` prints what a run will really use.
"""


def rows(model, prefix=""):
    for name, field in fields_of(model, prefix).items():
        if field.description and name not in (f"{prefix}name", f"{prefix}kind"):
            default = json.dumps(field.get_default(call_default_factory=True), default=str)
            shown = "" if field.is_required() else f"`{default.strip(chr(34))}`"
            yield f"`{name}`", shown, field.description


def table(header, lines):
    lines = [header, ["---"] * len(header), *lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def group_table(group):
    kinds, owners = GROUPS[group].kinds(), {}
    for kind, option in kinds.items():
        for row in rows(option, f"{group}."):
            owners.setdefault(row, []).append(kind)
    lines = [
        (*row, "all" if len(names) == len(kinds) else ", ".join(sorted(names)))
        for row, names in owners.items()
    ]
    return table(("Field", "Default", "Meaning", "Kinds"), sorted(lines))


def page():
    header, catalogue = ("Field", "Default", "Meaning"), Catalogue([])
    options = [(f"`{group}`", ", ".join(catalogue.options(group))) for group in ALL_GROUPS]
    sections = {
        "Groups": table(("Group", "Options"), options),
        "A launch": table(header, rows(LaunchSettings)),
        "A run": table(header, rows(RunConfig)),
        "Tuning": table(header, rows(TuneSettings, "tune.")),
        **{group: group_table(group) for group in GROUPS if group_table(group).count("\n") > 2},
        **{
            f"hydra/launcher={name}": table(header, rows(model, "hydra.launcher."))
            for name, model in LAUNCHERS.items()
        },
    }
    return INTRODUCTION + "".join(f"\n## {title}\n\n{body}" for title, body in sections.items())


if __name__ == "__main__":
    print(page(), end="")
