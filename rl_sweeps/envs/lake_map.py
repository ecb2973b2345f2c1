"""FrozenLake maps as people write them."""

from collections.abc import Sequence
from pathlib import Path

from rl_sweeps.errors import UserError

MAX_CELLS = 65_536
MAX_FILE_BYTES = 8 * MAX_CELLS
TOO_LARGE = f"the limit is {MAX_CELLS:,} cells, such as 256x256."


def read_map_file(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"The map {path} is too large: {TOO_LARGE}")
        return clean_map(path.read_text("utf-8-sig").splitlines(), f"The map {path}")
    except UnicodeDecodeError as error:
        raise UserError(f"The map {path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise UserError(
            f"Cannot read the map {path}: {error.strerror}. Give env.map a text file, or a list "
            "of rows such as [SFF,FHF,FFG]."
        ) from error


def clean_map(lines: Sequence[object], name: str = "env.map") -> list[str]:
    """Case, spaces and blank lines mean nothing. Rows and columns are counted as typed."""
    numbered = [(n, str(line)) for n, line in enumerate(lines, 1) if str(line).strip()]
    rows = ["".join(line.split()).upper() for _, line in numbered]
    if (cells := sum(map(len, rows))) > MAX_CELLS:
        raise UserError(f"{name} has {cells:,} cells: {TOO_LARGE}")
    for (number, line), row in zip(numbered, rows, strict=True):
        for column, letter in enumerate(line, 1):
            if letter not in "SFHGsfhg" and not letter.isspace():
                raise UserError(
                    f"{name} has {letter!r} at row {number}, column {column}. "
                    "Use S (start), F (frozen), H (hole) and G (goal)."
                )
        if len(row) != len(rows[0]):
            raise UserError(
                f"{name} is ragged at row {number}, column {min(len(row), len(rows[0])) + 1}: that "
                f"row has {len(row)} cells and the first has {len(rows[0])}. Make them equal."
            )
    if not rows:
        raise UserError(f"{name} is empty. Give rows of S, F, H and G, such as SFF and HFG.")
    for letter, meaning in (("S", "start"), ("G", "goal")):
        if not any(letter in row for row in rows):
            size = f"{len(rows)} rows and {len(rows[0])} columns"
            raise UserError(f"{name} has no {meaning} in its {size}. Mark one with {letter}.")
    return rows
