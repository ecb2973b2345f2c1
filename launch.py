"""Run one configuration, or a sweep with -m: `python launch.py -m algo=dqn buffer=per,uniform`."""

import sys

from rl_sweeps.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "run")
    sys.exit(main())
