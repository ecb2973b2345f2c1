"""Write the report: one self-contained page, and its figures and tables as files."""

import base64
import shlex
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import jinja2
import matplotlib
from matplotlib.figure import Figure

from rl_sweeps.report import canvas, findings, overview, tuning
from rl_sweeps.report.analysis import Analysis, analyse
from rl_sweeps.report.config import ReportConfig, read_config
from rl_sweeps.report.curves import default_metrics
from rl_sweeps.report.env_section import env_section
from rl_sweeps.report.figures import Painter
from rl_sweeps.report.load import load_runs
from rl_sweeps.report.scores import check_names, remarks
from rl_sweeps.report.section import Section, slug
from rl_sweeps.report.study import Study, organise

PAGE = "index.html"
REMAKE = "report.yaml"
SEAL = b"\n# Once this file is edited, no report overwrites it. As written, its checksum was "
WRITTEN = ".written"  # the files of the last report, so that only those are ever removed
MEDIA_BYTES = 40_000_000  # pictures and videos beyond this are listed, not embedded
DPI = 200
Image = tuple[str, bool]  # its data, and whether it spans the page


def _embedded(path: Path) -> str:
    return f"data:image/{path.suffix[1:]};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _sections(
    study: Study, analysis: Analysis, metrics: list[str], painter: Painter
) -> tuple[list[Section], list[Section]]:
    """Those that open the page with their sentences and rankings, and all of them."""
    opening = [overview.suite_section(standings, painter) for standings in analysis.across]
    sections = [overview.summary_section(study, analysis, metrics, painter), *opening]
    decided = []
    for panel, standings in analysis.within.items():
        scores = list(analysis.scores[panel].values())
        sections.append(section := env_section(panel, scores, standings, metrics, painter))
        tuning.add_trials(section, panel, painter)
        if panel not in analysis.averaged:
            opening.append(section)
        elif any(sentence.is_finding for sentence in section.sentences):
            decided.append(section.title)
    if decided:
        text = f"There are findings on single envs below: {findings.listed(decided)}."
        opening[0].sentences.append(findings.Sentence(text))
    return opening, sections


def _stem(wanted: str, taken: set[str]) -> str:
    """Some file systems ignore case."""
    stems = (f"{wanted}_{number}" if number > 1 else wanted for number in count(1))
    stem = next(stem for stem in stems if stem.lower() not in taken)
    taken.add(stem.lower())
    return stem


def _draw(draw: Callable[[], Figure], path: Path, config: ReportConfig) -> Image:
    with matplotlib.rc_context(canvas.style(config)):
        figure = draw()
        figure.savefig(path, dpi=DPI)
        figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})
    return _embedded(path), figure.get_figwidth() > config.column_inches


def _save(
    sections: Sequence[Section], output: Path, config: ReportConfig
) -> tuple[list[str], dict[tuple[Section, str], Image]]:
    """The files' stems, and each figure for the page."""
    written, images, prefixes = list[str](), {}, set[str]()
    for section in sections:
        prefix, taken = _stem(slug(section.stem), prefixes), set[str]()
        names = dict.fromkeys((*section.tables, *section.figures))
        stems = {name: f"{prefix}-{_stem(slug(name) or 'metric', taken)}" for name in names}
        written += stems.values()
        for name, table in section.tables.items():
            table.save(output / "tables", stems[name])
        for name, draw in section.figures.items():
            path = output / "figures" / f"{stems[name]}.png"
            images[section, name] = _draw(draw, path, config)
    return written, images


def _sealed(text: bytes) -> bytes:
    return b"%s%s%08x\n" % (text, SEAL, zlib.crc32(text))


def _write_config(text: str, path: Path, used: Path | None, problems: list[str]) -> None:
    """A user's edits are never overwritten."""
    if path.exists() and (found := path.read_bytes()) != _sealed(found.partition(SEAL)[0]):
        if used and used.samefile(path):
            return
        names = (path.with_suffix(f".edited{number or ''}.yaml") for number in count())
        spare = path.rename(next(name for name in names if not name.exists()))
        problems.append(f"{path} had been edited, and is now {spare}. To use it, give --config.")
    path.write_bytes(_sealed(text.encode()))


def _remake(study: Study, metrics: list[str], painter: Painter) -> ReportConfig:
    """With every default spelt out, so that there is something to edit."""
    config, titles = study.config, [panel.title for panel in study.panels]
    colours = {m: painter.looks([m])[m]["color"] for m in study.methods[: canvas.PER_FIGURE]}
    return config.model_copy(
        update={
            "names": {name: name for name in (*study.methods, *titles)} | config.names,
            "order": [*study.methods, *titles],
            "colours": colours | config.colours,
            "baseline": study.baseline,
            "metrics": metrics,
        }
    )


def write_report(
    paths: Sequence[Path],
    output: Path | None = None,
    baseline: str | None = None,
    config_file: Path | None = None,
) -> Path:
    """Returns the page's path. Problems with single runs go to stderr and into the page."""
    config = read_config(config_file)
    config = config.model_copy(update={"baseline": baseline or config.baseline})
    loaded, problems = load_runs(paths)
    check_names(config, loaded)
    study = organise(loaded, problems, config)
    analysis, painter = analyse(study), Painter(study)
    all_runs = [run for panel in study.panels for run in panel.runs]
    metrics = default_metrics(all_runs) if config.metrics is None else config.metrics
    opening, sections = _sections(study, analysis, metrics, painter)
    runs = overview.run_table(study)

    words = ["rl-sweeps", "report", *paths, *(["-o", output] if output else []), "--config"]
    output = output or next(path for path in paths if path.is_dir()) / "report"
    record = output / WRITTEN
    earlier = set(record.read_text().split()) if record.exists() else set()
    for kind in ("figures", "tables"):
        (output / kind).mkdir(parents=True, exist_ok=True)
        for path in (output / kind).iterdir():
            if path.stem in earlier:
                path.unlink()
    remake = _remake(study, metrics, painter).as_yaml(
        shlex.join(map(str, [*words, output / REMAKE]))
    )
    _write_config(remake, output / REMAKE, config_file, study.problems)
    for problem in study.problems:
        print(f"Warning: {problem}", file=sys.stderr)
    runs.save(output / "tables", "runs")
    written, images = _save(sections, output, config)
    record.write_text("\n".join(["runs", *written]))

    media, room = {}, MEDIA_BYTES
    for _, path in (item for section in sections for item in section.media):
        if (size := path.stat().st_size) <= room:
            media[path], room = _embedded(path), room - size
    template = jinja2.Template(
        Path(__file__).with_name("page.html.jinja").read_text("utf-8"), autoescape=True
    )
    page = template.render(
        title=", ".join(path.resolve().name for path in paths),
        statuses=Counter(run.fate for run in all_runs),
        caveats=remarks([run for run in all_runs if run.status == "finished"]),
        unfinished=replace(runs, rows=[row for row in runs.rows if row[3] != "finished"]),
        undrawn=sorted({name for run in all_runs for name in run.curves} - {*metrics, "env_steps"}),
        study=study,
        opening=opening,
        edges=tuning.edge_warning(study),
        sections=sections,
        images=images,
        media=media,
    )
    (output / PAGE).write_text(page, "utf-8")
    return output / PAGE
