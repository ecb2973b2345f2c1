"""What the user's modules read as they are imported, which happened before any run could watch."""

import importlib
import os
import sys
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from rl_sweeps.envs.forks import Forked
from rl_sweeps.errors import UserError
from rl_sweeps.runs.inputs import Input, Inputs
from rl_sweeps.sources import is_library, source_of
from rl_sweeps.sweeps.frozen import frozen_inputs


class _Rehearsal:
    def close(self) -> None:
        """Its process ends."""

    def import_again(self, names: list[str]) -> tuple[list[Input], set[Path]]:
        for descriptor in (1, 2):  # Whatever they print has been said.
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        for name, module in list(sys.modules.items()):
            if name != "__main__" and (file := source_of(module)) and not is_library(file):
                del sys.modules[name]
        with TemporaryDirectory() as sweep:
            with frozen_inputs(Path(sweep)) as reader, suppress(Exception, SystemExit):
                for name in names:
                    importlib.import_module(name)
            return [each for each in Inputs(Path(sweep)).all() if each.digest], reader.written


def rehearse_imports(files: dict[str, Path]) -> tuple[list[Input], set[Path]]:
    """What these modules read, and what they write. The rest are imported where a run sees it."""
    if names := [n for n, file in files.items() if n in sys.modules and not is_library(str(file))]:
        with closing(Forked([_Rehearsal])) as child, suppress(UserError, RuntimeError):
            return child.call("import_again", names)[0]
    return [], set()
