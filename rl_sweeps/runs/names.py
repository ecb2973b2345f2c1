"""What a run is called, in the report and in W&B. Only its own sweep has a say in that."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from rl_sweeps import labels
from rl_sweeps.errors import UserError
from rl_sweeps.labels import Names, Settings
from rl_sweeps.runs.folder import CONFIG, TRIALS, RunFolder, read_json

TUNING = "tuning.json"  # beside the winners' run folders
CAN_CHANGE = ("steps", "episodes", "schedule_steps", "eval")  # for a run that has been trained


def checked_settings(folder: RunFolder) -> Settings:
    settings = folder.settings()
    try:
        labels.names([settings]), int(settings["seed"])
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{folder / CONFIG} is no run's config: it lacks {error}.") from error
    return settings


def configs_in(sweep: Path) -> dict[str, Settings]:
    """One for each stem. Damaged ones, and trials outside their own folder, are passed over."""
    configs: dict[str, Settings] = {}
    for path in sorted(sweep.glob(f"*/{CONFIG}")):
        if (stem := (folder := RunFolder(path.parent)).stem) not in configs:
            with suppress(UserError):
                settings = checked_settings(folder)
                if settings.get("stage") != "tuning" or sweep.name == TRIALS:
                    configs[stem] = settings
    return configs


def _range_text(span: Settings) -> str:
    if "choices" in span:
        return f"tuned({labels.shown(span['choices'])[1:-1]})"
    return f"tuned({labels.shown(span['low'])}..{labels.shown(span['high'])})"


def lineage(settings: Settings) -> str:
    """Equal for a run and for those that were grown from it, or scored again."""
    trained = labels.factors(settings) | labels.protocol(settings)
    return labels.shown({k: v for k, v in trained.items() if k.split(".")[0] not in CAN_CHANGE})


def searches_in(sweep: Path) -> dict[str, Settings]:
    """By lineage: the search that a config won, the tuning's settings, and its env's place."""
    tuning, found = read_json(sweep / TUNING) or {}, {}
    configs = configs_in(sweep) if tuning else {}
    for search in tuning.get("searches", []):
        for place, stem in enumerate(search.get("stems") or []):
            if stem in configs:
                found[lineage(configs[stem])] = tuning | search | {"place": place}
    return found


def as_method(settings: Settings, search: Settings | None) -> Settings:
    """Tuning is part of a method, so a winner is described by its ranges, not by its values."""
    settings = dict(settings)
    for key, span in search["ranges"].items() if search else ():
        section, _, name = key.partition(".")
        text = _range_text(span)
        settings[section] = settings[section] | {name: text} if name else text
    return settings


def names_in(sweep: Path) -> dict[str, Names]:
    """By stem."""
    configs, searches = configs_in(sweep), searches_in(sweep)
    methods = [as_method(each, searches.get(lineage(each))) for each in configs.values()]
    return dict(zip(configs, labels.names(methods), strict=True))


_names_in = cache(names_in)


def name_of(folder: RunFolder) -> Names:
    """A process reads a sweep once, unless it meets a config that is new to it."""
    folder = RunFolder(folder.path.resolve())
    if folder.stem not in _names_in(folder.path.parent):
        _names_in.cache_clear()
    return _names_in(folder.path.parent).get(folder.stem) or labels.names([folder.settings()])[0]
