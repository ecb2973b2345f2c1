"""Reinforcement-learning ablations: composable, fast and exactly resumable."""

from rl_sweeps.api import Run, load_policy, load_sweep, run, sweep
from rl_sweeps.errors import UserError

__version__ = "0.1.0"
__all__ = ["Run", "UserError", "load_policy", "load_sweep", "run", "sweep"]
