"""`python -m rl_sweeps` is `rl-sweeps`."""

import sys

from rl_sweeps.cli import main

if __name__ == "__main__":
    sys.exit(main())
