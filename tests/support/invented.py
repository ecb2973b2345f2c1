"""Run folders with made-up results, and ways to read a report of them."""

import csv
import html
import json
import re

from helpers import planned

from rl_sweeps.report.analysis import analyse
from rl_sweeps.report.config import ReportConfig
from rl_sweeps.report.load import load_runs
from rl_sweeps.report.study import organise


def per_helps(settings):
    return 100.0 * (settings["buffer"]["name"] == "per") + settings["seed"]


def conclude(folder, value, row=None, **fields):
    """The curve rises in a straight line to the value."""
    settings = folder.settings()
    steps = settings["steps"] or 1000
    curve = [
        {"env_steps": steps * k // 10, "episodes": k, "train_seconds": k}
        | {"train_return": value * k / 10}
        | (row or {})
        for k in range(1, 11)
    ]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(each) + "\n" for each in curve))
    result = {"format_version": 1, "status": "finished", "eval_return": value, "env_steps": steps}
    (folder / "result.json").write_text(json.dumps(result | {"train_seconds": 10} | fields))


def invent(overrides, output, score=per_helps, **options):
    folders = planned(overrides, output, **options)
    for folder in folders:
        conclude(folder, score(folder.settings()))
    return folders


def edit_manifest(folders, **fields):
    (folders[0].sweep / "sweep.json").write_text(json.dumps(fields))


def study_of(*paths, **config):
    return organise(*load_runs(paths), ReportConfig(**config))


def standing_of(*paths, **config):
    """By the first score: across envs if there are several."""
    return analyse(study_of(*paths, **config)).standings[0]


def effects_of(*paths, **config):
    return {effect.name: effect for effect in standing_of(*paths, **config).effects.values()}


def text_of(page):
    return html.unescape(re.sub(r"<[^>]*>", " ", page.read_text()))


def table_of(page, name):
    with (page.parent / "tables" / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))
