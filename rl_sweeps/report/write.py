"""Write the report: one self-contained page, and its figures and tables as files."""

import base64
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jinja2
import matplotlib

from rl_sweeps.report import figures
from rl_sweeps.report.load import load_runs
from rl_sweeps.report.sections import panel_section, run_table, suite_section
from rl_sweeps.report.study import organise
from rl_sweeps.report.suites import suites
from rl_sweeps.report.tables import Table

PAGE = "index.html"
WRITTEN = ".written"  # the files of the last report, so that only those are ever removed
MEDIA_BYTES = 40_000_000  # pictures and videos beyond this are listed, not embedded
DPI = 130


def _embedded(path: Path) -> str:
    return f"data:image/{path.suffix[1:]};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _clear(output: Path) -> None:
    record = output / WRITTEN
    earlier = set(record.read_text().split()) if record.exists() else set()
    for kind in ("figures", "tables"):
        (output / kind).mkdir(parents=True, exist_ok=True)
        for path in (output / kind).iterdir():
            if path.stem in earlier:
                path.unlink()


def write_report(
    paths: Sequence[Path], output: Path | None = None, baseline: str | None = None
) -> Path:
    """Returns the page's path. Problems with single runs go to stderr and into the page."""
    study = organise(*load_runs(paths), baseline)
    for problem in study.problems:
        print(f"Warning: {problem}", file=sys.stderr)
    output = output or next(path for path in paths if path.is_dir()) / "report"
    ranks = {method: rank for rank, method in enumerate(study.methods)}
    sections = [suite_section(suite, ranks) for suite in suites(study)]
    sections += [panel_section(panel, ranks) for panel in study.panels]
    runs = run_table(study)

    _clear(output)
    runs.save(output / "tables", "runs")
    written, images, used = ["runs"], {}, Counter[str]()
    for index, section in enumerate(sections):
        used[section.slug] += 1
        prefix = section.slug + f"_{used[section.slug]}" * (used[section.slug] > 1)
        stems = {
            name: f"{prefix}-{name.replace(' ', '_')}"
            for name in (*section.tables, *section.figures)
        }
        written += stems.values()
        for name, table in section.tables.items():
            table.save(output / "tables", stems[name])
        for name, draw in section.figures.items():
            path = output / "figures" / f"{stems[name]}.png"
            with matplotlib.rc_context(figures.STYLE):
                figure = draw()
                figure.savefig(path, dpi=DPI)
                figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})
            images[index, name] = _embedded(path)
    (output / WRITTEN).write_text("\n".join(written))

    media, room = {}, MEDIA_BYTES
    for _, path in (item for section in sections for item in section.media):
        if (size := path.stat().st_size) <= room:
            media[path], room = _embedded(path), room - size
    template = jinja2.Template(
        Path(__file__).with_name("page.html.jinja").read_text("utf-8"), autoescape=True
    )
    page = template.render(
        title=", ".join(path.resolve().name for path in paths),
        statuses=Counter(row[3] for row in runs.rows),
        unfinished=Table(runs.columns, [row for row in runs.rows if row[3] != "finished"]),
        problems=study.problems,
        sections=sections,
        images=images,
        media=media,
    )
    (output / PAGE).write_text(page, "utf-8")
    return output / PAGE
