"""`rl-sweeps run`."""

import argparse
import shlex
from pathlib import Path

import yaml

from rl_sweeps.composition.grid import catalogue_for, expand
from rl_sweeps.composition.groups import ALL_GROUPS
from rl_sweeps.composition.overrides import parse
from rl_sweeps.sweeps.launch import launch
from rl_sweeps.sweeps.plan import make_plan
from rl_sweeps.sweeps.summary import print_results


def run_command(args: argparse.Namespace) -> int:
    if args.options:
        catalogue = catalogue_for(parse(args.overrides), args.config_dir)
        for group in ALL_GROUPS:
            print(f"{group}: {', '.join(catalogue.options(group))}")
        return 0
    grid = expand(
        args.overrides, multirun=args.multirun, config_dir=args.config_dir, repeat=args.repeat
    )
    if args.cfg:
        configs = [
            config.model_dump(mode="json") | {"seed": next(iter(grid.seeds[identity]))}
            for identity, config in grid.configs.items()
        ]
        print(yaml.safe_dump_all(configs, sort_keys=False), end="")
        return 0
    plan = make_plan(grid)
    outcomes = launch(plan, shlex.join(["-m"] * args.multirun + args.overrides))
    if outcomes is None:
        return 0
    print_results(plan, outcomes)
    states = {outcome.state for outcome in outcomes}
    if grid.is_sweep and grid.launch.report and not states & {"interrupted", "not started"}:
        print(f"Report: {_write_report(plan.path)}")
    return 0 if states == {"finished"} else 1


def _write_report(sweep: Path) -> Path:
    from rl_sweeps.report.write import write_report

    return write_report([sweep])
