"""What `--cfg`, `--info` and `--options` print."""

from typing import Any

from rl_sweeps.composition.catalogue import ALL_GROUPS, Catalogue
from rl_sweeps.composition.grid import Grid
from rl_sweeps.composition.request import Request
from rl_sweeps.composition.tree import ABSENT, leaves, lookup
from rl_sweeps.config.launch import LAUNCHERS
from rl_sweeps.config.validation import nearest_field, plain
from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import FORMAT_VERSION
from rl_sweeps.yaml_files import yaml_text


def options(catalogue: Catalogue) -> str:
    return "".join(f"{group}: {', '.join(catalogue.options(group))}\n" for group in ALL_GROUPS)


def configs(grid: Grid, part: str, package: str | None = None) -> str:
    """`part` is `job` for each run's config, `hydra` for the launch's settings, or `all`."""
    launch = grid.launch.model_dump() | {
        "hydra": {"launcher": grid.launcher.model_dump(mode="json")}
    }
    documents: list[Any] = [launch]
    if part != "hydra":
        documents = [
            {"format_version": FORMAT_VERSION}
            | plain(config)
            | {"seed": next(iter(grid.seeds[identity]))}
            | (launch if part == "all" else {})
            for identity, config in grid.configs.items()
        ]
    if grid.tuning and part != "hydra":
        tuned = {
            i: search.ranges for key, search in grid.tuning.searches.items() for i in key.split("-")
        }
        for document, identity in zip(documents, grid.configs, strict=True):
            for key, span in tuned[identity].items():
                section, _, name = key.rpartition(".")
                (lookup(document, section) if section else document)[name] = f"tuned: {span}"
    if package in (None, "_global_"):
        return "---\n".join(map(yaml_text, documents))
    found = [value for each in documents if (value := lookup(each, str(package))) is not ABSENT]
    if not found:
        names = [*documents[0], *dict(leaves(documents[0]))]
        raise UserError(f"There is no package '{package}'. {nearest_field(str(package), names)}")
    return "---\n".join(f"# @package {package}\n{yaml_text(value)}" for value in found)


def information(request: Request, grid: Grid, topic: str) -> str:
    """Hydra's topics. In a sweep, the defaults list is that of the first combination."""
    layers = [layer for layer in request.composed.layers if layer.name != "hydra/config"]
    width = max(len(layer.name) for layer in layers)
    sections = {
        "searchpath": ("Config search path", "".join(f"{f}\n" for f in request.catalogue.folders)),
        "defaults": ("Defaults List", "".join(f"{x.name:{width}}  {x.place}\n" for x in layers)),
        "plugins": ("Launchers", f"{', '.join(LAUNCHERS)}\n"),
        "config": ("Config", configs(grid, "all")),
    }
    wanted = sections if topic == "all" else [topic.removesuffix("-tree")]
    return "\n".join(
        f"{title}\n{'*' * len(title)}\n{body}" for title, body in map(sections.__getitem__, wanted)
    )
