"""`rl-sweeps run`."""

import argparse
import sys
from typing import Any

from rl_sweeps.composition import inspection
from rl_sweeps.composition.grid import Grid, expand
from rl_sweeps.composition.request import Request, Sources
from rl_sweeps.interpreter import importing
from rl_sweeps.sweeps.launch import launch
from rl_sweeps.sweeps.plan import Plan, make_plan
from rl_sweeps.sweeps.process import borrowed
from rl_sweeps.sweeps.status import Status
from rl_sweeps.sweeps.summary import print_results
from rl_sweeps.sweeps.tuning import Launched, tune


@borrowed()
def run_command(args: argparse.Namespace, sources: dict[str, Any], command: str) -> int:
    if args.options or args.info:
        request = Request(args.overrides, Sources(**sources), multirun=True)
    if args.options:
        print(inspection.options(request.catalogue), end="")
        return 0
    grid = expand(args.overrides, multirun=args.multirun, **sources)
    if args.info:
        print(inspection.information(request, grid, args.info), end="")
    elif args.cfg or args.resolve or args.package:
        print(inspection.configs(grid, args.cfg or "job", args.package), end="")
    else:
        return conclude(*carry_out(grid, command))
    return 0


def carry_out(grid: Grid, command: str) -> Launched:
    for note in grid.notes:
        print(f"Note: {note}", file=sys.stderr)
    if grid.tuning:
        return tune(grid, command)
    plan = make_plan(grid)
    return plan, launch(plan, command)


def conclude(plan: Plan, outcomes: list[Status] | None) -> int:
    """Show the results, write the report, and give the exit code."""
    if outcomes is None:
        return 0
    print_results(plan, outcomes)
    states, grid = {outcome.state for outcome in outcomes}, plan.grid
    stopped = states & {"interrupted", "not started"} or plan.runs[0].config.stage == "tuning"
    if grid.is_sweep and grid.launch.report and not stopped:
        with importing():
            from rl_sweeps.report.write import write_report

        print(f"Report: {write_report([plan.path])}")
    return 0 if states == {"finished"} else 1
