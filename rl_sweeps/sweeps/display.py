"""What a launch shows in the terminal."""

import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from types import TracebackType
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

PLAIN_LINE_SECONDS = 15
LIVE_SECONDS = 0.5
MOST_BARS = 20
ERASE_LINE = "\x1b[2K"

# Without markup, brackets in the user's own names stay text.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
if not console.is_terminal:
    console.width = 400


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], numbers: int = 0) -> Table:
    """The last `numbers` columns are set to the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        right = index >= len(header) - numbers
        grid.add_column(title, justify="right" if right else "left", overflow="fold", no_wrap=False)
    for row in rows:
        grid.add_row(*map(str, row))
    return grid


def describe_progress(progress: Mapping[str, Any]) -> str:
    parts = [f"{progress.get('done', 0):4.0%}"]
    if (rate := progress.get("steps_per_second")) is not None:
        parts.append(f"{rate:,.0f} steps/s")
    if (score := progress.get("train_return")) is not None:
        parts.append(f"return {score:.4g}")
    if (left := progress.get("seconds_left")) is not None:
        parts.append(f"{timedelta(seconds=round(left))} left")
    return "  ".join(parts)


class ProgressView:
    """Bars in a terminal, and otherwise a few plain lines now and then.

    Where training shares the terminal, it is `one_line` that leaves a debugger's prompt alone.
    """

    def __init__(self, *, one_line: bool = False) -> None:
        self._one_line = one_line
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._period = LIVE_SECONDS if console.is_terminal else PLAIN_LINE_SECONDS
        self._next = time.monotonic() + self._period / 3

    def __enter__(self) -> "ProgressView":
        if console.is_terminal and not self._one_line:
            self._live.start()
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._live.stop()
        self._erase()

    def say(self, line: str) -> None:
        self._erase()
        console.print(line)

    def _erase(self) -> None:
        if console.is_terminal and self._one_line:
            print(ERASE_LINE, end="", file=console.file, flush=True)

    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def show(self, headline: str, running: Mapping[str, Mapping[str, Any]]) -> None:
        self._next = time.monotonic() + self._period
        shown = list(running.items())[:MOST_BARS]
        if not console.is_terminal:
            lines = [f"  {name}  {describe_progress(progress)}" for name, progress in shown]
            console.print("\n".join([headline, *lines]))
            return
        if self._one_line:
            line = "  ".join([headline, *(describe_progress(progress) for _, progress in shown)])
            print(ERASE_LINE, line[: console.width - 2], end="\r", file=console.file, flush=True)
            return
        bars = Table.grid(padding=(0, 2))
        bars.add_column(no_wrap=True, max_width=max(16, console.width - 74))
        for name, progress in shown:
            bar = ProgressBar(1, progress.get("done", 0), width=12)
            bars.add_row(name, bar, describe_progress(progress))
        self._live.update(Group(headline, bars), refresh=True)
