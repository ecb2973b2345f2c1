"""Reinforcement-learning ablations: composable, fast and exactly resumable."""

from rl_sweeps.api import Run, load_policy, load_sweep, run, sweep
from rl_sweeps.errors import UserError
from rl_sweeps.version import __version__

__all__ = ["Run", "UserError", "__version__", "load_policy", "load_sweep", "run", "sweep"]
