"""Checkpoint files: one zstd frame with a checksum, holding a line of JSON and then raw arrays.

The JSON is the state with each array replaced by its dtype and shape, so loading runs no code.
Arrays stream piece by piece from and into the live ones, so neither needs a second copy.
"""

import copy
import io
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from rl_sweeps.errors import UserError
from rl_sweeps.runs import format_1
from rl_sweeps.runs.folder import FORMAT_VERSION, atomic_file
from rl_sweeps.state import Open, State, Stateful, is_array

PIECE_BYTES = 2**24
KEPT = 2  # the newest, and one to fall back on
ARRAY = "$array"


def _dtype(array: Any) -> np.dtype:
    return np.dtype(str(array.dtype).removeprefix("torch."))


def _pieces(array: Any) -> Iterator[Any]:
    size = math.prod(array.shape) * _dtype(array).itemsize
    if size <= PIECE_BYTES:
        yield array
    elif (rows := PIECE_BYTES * len(array) // size) == 0:
        for row in array:
            yield from _pieces(row)
    else:
        yield from (array[start : start + rows] for start in range(0, len(array), rows))


def _describe(state: Any, arrays: list[Any]) -> Any:
    if is_array(state):
        arrays.append(state)
        return {ARRAY: [_dtype(state).name, list(state.shape)]}
    if isinstance(state, dict):
        return {name: _describe(value, arrays) for name, value in state.items()}
    return state


def _array_entries(saved: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[Any, ...]]:
    if isinstance(saved, dict) and ARRAY in saved:
        yield path, np.dtype(saved[ARRAY][0]), saved[ARRAY][1]
    elif isinstance(saved, dict):
        for name, value in saved.items():
            yield from _array_entries(value, (*path, name))


def _open(path: Path) -> io.BufferedReader:
    return io.BufferedReader(zstandard.open(path, "rb"))


def save(folder: Path, progress: int, state: State, threads: int = 1) -> None:
    arrays: list[Any] = []
    header = {"format_version": FORMAT_VERSION, "state": _describe(state, arrays)}
    folder.mkdir(exist_ok=True)
    for abandoned in folder.glob(".*.partial"):
        abandoned.unlink()
    compressor = zstandard.ZstdCompressor(1, write_checksum=True, threads=threads * (threads > 1))
    with (
        atomic_file(folder / f"{progress:013d}.zst") as file,
        compressor.stream_writer(file, closefd=False) as stream,
    ):
        stream.write(json.dumps(header).encode() + b"\n")
        for piece in (piece for array in arrays for piece in _pieces(array)):
            values = piece if isinstance(piece, np.ndarray) else piece.detach().cpu().numpy()
            stream.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    for old in sorted(folder.glob("*.zst"))[:-KEPT]:
        old.unlink()


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    state: State
    version: int

    @property
    def progress(self) -> int:
        return int(self.path.stem)

    @classmethod
    def verified(cls, path: Path) -> "Checkpoint":
        """Read the whole file once, so that damage is found before anything is overwritten."""
        with _open(path) as stream:
            header = json.loads(stream.readline())
            found = sum(map(len, iter(lambda: stream.read(PIECE_BYTES), b"")))
        if header["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} comes from a newer rl_sweeps: upgrade to resume it.")
        entries = _array_entries(header["state"])
        if found != sum(dtype.itemsize * math.prod(shape) for _, dtype, shape in entries):
            raise ValueError("it is cut short")
        return cls(path, header["state"], header["format_version"])

    def load(self, part: Stateful, run: int) -> None:
        live, state, is_old = part.state_dict(run), copy.deepcopy(self.state), self.version == 1
        if not is_old:
            for names in _missing(live, state):
                raise self._misfit(names)
        with _open(self.path) as stream:
            stream.readline()
            for names, dtype, shape in _array_entries(self.state):
                array = self._destination(live, names, shape, required=not is_old)
                array = np.empty(shape, dtype) if array is None else array
                for piece in _pieces(array):
                    values = np.empty(piece.shape, dtype)
                    stream.readinto(values.reshape(-1).view(np.uint8).data)
                    piece[...] = values if isinstance(piece, np.ndarray) else _tensor(values)
                reduce(getitem, names[:-1], state)[names[-1]] = array
        if is_old:
            format_1.lay_out_anew(state, live)
        part.load_state_dict(run, state)

    def _destination(
        self, live: Any, names: tuple[str, ...], shape: list[int], required: bool
    ) -> Any:
        """A part may save only the used corner of an array."""
        for name in names:
            required &= not isinstance(live, Open)
            live = live.get(name) if isinstance(live, dict) else None
        if not (is_array(live) or required):
            return None
        if getattr(live, "ndim", 0) != len(shape) or np.less(live.shape, shape).any():
            raise self._misfit(names)
        return live[tuple(map(slice, shape))]

    def _misfit(self, names: tuple[str, ...]) -> UserError:
        return UserError(
            f"{self.path} does not fit this code at {'.'.join(names)}. "
            "Restore the code that wrote it, or launch a new sweep."
        )


def _missing(live: Any, saved: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The arrays and numbers that would silently keep their first values."""
    if isinstance(live, dict) and not isinstance(live, Open):
        for name, value in live.items():
            yield from _missing(value, (saved or {}).get(name), (*path, name))
    elif saved is None and (is_array(live) or isinstance(live, int | float)):
        yield path


def _tensor(values: np.ndarray) -> Any:
    import torch

    return torch.from_numpy(values)


def newest(folder: Path, metrics_bytes: int, warn: Callable[[str], None]) -> Checkpoint | None:
    """The newest sound checkpoint. Any newer ones are set aside."""
    for path in sorted(folder.glob("*.zst"), reverse=True):
        try:
            checkpoint = Checkpoint.verified(path)
            if checkpoint.state["metrics_bytes"] <= metrics_bytes:
                return checkpoint
            problem = "is ahead of metrics.jsonl, which was cut short"
        except (zstandard.ZstdError, ValueError, KeyError) as error:
            problem = f"is damaged ({error})"
        warn(f"{path} {problem}. Going back to the checkpoint before it, or to the start.")
        path.replace(path.with_suffix(".damaged"))
    return None
