"""The `rl-sweeps` command. Each subcommand imports what it needs only when it is called."""

import argparse
import atexit
import gc
import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rl_sweeps.errors import UserError
from rl_sweeps.interpreter import allowed_cores, importing
from rl_sweeps.sources import is_library, source_of
from rl_sweeps.version import __version__

SOURCES = ("config_dir", "config_path", "config_name", "repeat")
TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
RUN_EXAMPLES = """examples:
  rl-sweeps run env=pong variant=combined
  rl-sweeps run -m algo=dqn buffer=per,uniform 'seed=range(5)'
  rl-sweeps run -m experiment=atari_ablation hydra/launcher=slurm dry_run=true
  rl-sweeps run -m variant=dqn,per tune=standard 'seed=range(10)'
"""


def _sources(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name, None) for name in SOURCES}


def _run(args: argparse.Namespace) -> int:
    if args.shell_completion:
        return _complete(args.shell_completion)
    with importing():
        from rl_sweeps.sweeps.command import run_command

    return run_command(args, _sources(args), shlex.join(args.words[1:]))


def _complete(action: str) -> int:
    from rl_sweeps.composition.completion import SCRIPTS, candidates
    from rl_sweeps.composition.request import Sources

    if not action.startswith("query="):
        if action not in SCRIPTS:
            raise UserError(f"--shell-completion takes one of {', '.join(SCRIPTS)}.")
        print(SCRIPTS[action], end="")
        return 0
    *earlier, word = os.environ.get("COMP_LINE", "").split(" ")
    earlier = [each.strip("'\"") for each in earlier if each]
    commands = _parsers()[1]
    name = "run" if earlier[1:] and earlier[1].endswith(".py") else "".join(earlier[1:2])
    if name not in commands or word.startswith("-"):
        flags = (
            re.findall(r"--[\w-]+", commands[name].format_help()) if name in commands else commands
        )
        found = sorted({each for each in flags if each.startswith(word)})
    elif name in ("run", "doctor") and not re.fullmatch(
        r"-cd|-cp|--config-.*|--repeat", earlier[-1]
    ):
        args = commands[name].parse_known_intermixed_args(earlier[2:])[0]
        found = candidates(word, args.overrides, Sources(**_sources(args)))
    else:
        found = []  # The shell then offers files.
    print("\n".join(found))
    return 0


def _resume(args: argparse.Namespace) -> int:
    from rl_sweeps.sweeps.command import conclude
    from rl_sweeps.sweeps.resume import resume

    return conclude(*resume(args.folder, args.overrides))


def _prune(args: argparse.Namespace) -> int:
    from rl_sweeps.sweeps.resume import prune

    print(prune(args.folder))
    return 0


def _doctor(args: argparse.Namespace) -> int:
    from rl_sweeps.composition.grid import expand
    from rl_sweeps.sweeps.doctor import doctor
    from rl_sweeps.sweeps.process import borrowed

    with borrowed():
        return doctor(expand(args.overrides, multirun=True, **_sources(args)))


def _status(args: argparse.Namespace) -> int:
    from rl_sweeps.sweeps.status import print_status

    print_status(args.folder)
    return 0


def _cancel(args: argparse.Namespace) -> int:
    from rl_sweeps.sweeps.cancel import cancel

    print(cancel(args.folder))
    return 0


def _report(args: argparse.Namespace) -> int:
    with importing():
        from rl_sweeps.report.write import write_report

    print(f"Report: {write_report(args.folders, args.output, args.baseline, args.config)}")
    return 0


def _evaluate(args: argparse.Namespace) -> int:
    with importing():
        from rl_sweeps.runs.playback import print_evaluation
        from rl_sweeps.sweeps.process import borrowed
        from rl_sweeps.sweeps.scheduling import sharing_cores

    with borrowed(), sharing_cores(allowed_cores()):
        print_evaluation(args.folder, args.episodes, args.seed, args.record, args.greedy)
    return 0


def _export(args: argparse.Namespace) -> int:
    from rl_sweeps.runs.export import export
    from rl_sweeps.runs.folder import RunFolder

    print(export(RunFolder(args.folder), args.file))
    return 0


def _sync(args: argparse.Namespace) -> int:
    from rl_sweeps.tracking.sync import sync

    return sync(args.folder)


def _dashboard(args: argparse.Namespace) -> int:
    from rl_sweeps.tracking.dashboard import create_dashboard

    print(f"Dashboard: {create_dashboard(args.folder)}")
    return 0


def _add_config_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "overrides", nargs="*", help="Hydra overrides: group=option or field=value"
    )
    command.add_argument(
        "-cd", "--config-dir", action="append", help="a folder with your own groups"
    )
    command.add_argument("-cp", "--config-path", help="the folder of your primary config")
    command.add_argument("-cn", "--config-name", help="your primary config, laid over the defaults")


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(prog="rl-sweeps", description="Run and compare RL ablations.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, handler, purpose in (
        ("run", _run, "train one configuration, or a sweep with -m"),
        ("resume", _resume, "finish a sweep from its folder, or train it on to a larger budget"),
        ("doctor", _doctor, "check that runs will work here, or on the cluster"),
        ("status", _status, "show what is finished, running, queued and failed"),
        ("cancel", _cancel, "stop a sweep, keeping its work"),
        ("prune", _prune, "delete finished runs' checkpoints"),
        ("report", _report, "write the HTML report, figures and tables"),
        ("evaluate", _evaluate, "replay a saved policy"),
        ("export", _export, "write a policy that runs without this package"),
        ("sync", _sync, "upload runs to W&B"),
        ("dashboard", _dashboard, "create a W&B workspace for a sweep"),
    ):
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.set_defaults(handler=handler)
    named = commands.choices

    run = named["run"]
    run.epilog, run.formatter_class = RUN_EXAMPLES, argparse.RawDescriptionHelpFormatter
    _add_config_arguments(run)
    run.add_argument("-m", "--multirun", action="store_true", help="run every combination")
    run.add_argument("--repeat", type=Path, metavar="CONFIG", help="start from a run's config.yaml")
    run.add_argument(
        "-c",
        "--cfg",
        nargs="?",
        const="job",
        choices=["job", "hydra", "all"],
        help="print the runs' configs, the launch's, or both, and stop",
    )
    run.add_argument("--resolve", action="store_true", help="as --cfg, which always resolves")
    run.add_argument("-p", "--package", help="print only this part of the config, such as algo")
    run.add_argument(
        "-i", "--info", nargs="?", const="all", choices=TOPICS, help="show which files apply"
    )
    run.add_argument(
        "-sc",
        "--shell-completion",
        metavar="ACTION",
        help="tab completion: eval the output of install=bash, zsh or fish",
    )
    run.add_argument("--options", action="store_true", help="list every group's options")

    _add_config_arguments(named["doctor"])
    named["doctor"].add_argument("-m", "--multirun", action="store_true", help="always on here")

    for name in ("resume", "status", "cancel", "prune", "sync", "dashboard"):
        named[name].add_argument("folder", type=Path, metavar="DIR")
    named["resume"].add_argument("overrides", nargs="*", help="steps=N, or launcher settings")

    report = named["report"]
    report.add_argument("folders", type=Path, nargs="+", metavar="DIR")
    report.add_argument("-o", "--output", type=Path, help="default: report/ in the first DIR")
    report.add_argument("--baseline", help="the label of the configuration to compare with")
    report.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="names, order, colours, score and sizes; start from a report's report.yaml",
    )

    evaluate = named["evaluate"]
    evaluate.add_argument("folder", type=Path, metavar="RUN")
    evaluate.add_argument("--episodes", type=int, default=10)
    evaluate.add_argument("--seed", type=int, default=0)
    evaluate.add_argument("--greedy", action="store_true", help="always take the best action")
    evaluate.add_argument("--record", type=Path, metavar="FILE", help="a .gif or .mp4 to write")

    named["export"].add_argument("folder", type=Path, metavar="RUN")
    named["export"].add_argument(
        "file", type=Path, metavar="FILE", help="an .onnx or .pt2 to write"
    )
    return parser, named


def _hasten_exit() -> None:
    """Taking torch and numba apart takes a second. The user's objects may have files to close."""
    modules = (module for name, module in sys.modules.copy().items() if "__main__" not in name)
    if all(is_library(file) for file in map(source_of, modules) if file):
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # The process is this command's own.
        atexit.register(_hasten_exit)
    words = list(sys.argv[1:] if argv is None else argv)
    parser, commands = _parsers()
    for at, word in enumerate(words[:-1]):  # In `--cfg algo=dqn`, the override is not its value.
        if word in ("-c", "--cfg", "-i", "--info") and re.search("[=~]", words[at + 1]):
            words[at] = "--cfg=job" if "c" in word else "--info=all"
    if words and words[0] in commands:
        args = commands[words[0]].parse_intermixed_args(words[1:])  # -m may stand anywhere
    else:
        args = parser.parse_args(words)
    args.words = words
    # As under `python launch.py`, the user's own modules import from the current folder.
    sys.path.append(str(Path.cwd()))
    try:
        return args.handler(args)
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
