"""`rl-sweeps doctor`: will this sweep work here? It tries, on this machine or in a SLURM job."""

import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from rl_sweeps.composition.grid import Grid, expand
from rl_sweeps.config.launch import SlurmLauncher
from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import RunFolder, read_json, write_json
from rl_sweeps.runs.record import explanation
from rl_sweeps.sweeps import slurm
from rl_sweeps.sweeps.allocation import Request, requests, sbatch_options
from rl_sweeps.sweeps.checks import Exam, Settings, checks
from rl_sweeps.sweeps.display import console
from rl_sweeps.sweeps.job import own_id
from rl_sweeps.sweeps.machine import Machine
from rl_sweeps.sweeps.packing import make_packs, run_bytes
from rl_sweeps.sweeps.plan import Plan, make_plan
from rl_sweeps.sweeps.process import borrowed
from rl_sweeps.sweeps.scheduling import sharing_cores
from rl_sweeps.sweeps.status import launch_lock
from rl_sweeps.sweeps.submission import Submission, check_path, pauses

FINDINGS = "findings.json"  # for each check: whether it passed, and what it found
# A few updates each: over many, a GPU's rounding would change an action and then everything.
REPLAYING = "steps=288 num_envs=4 algo.learning_starts=192 algo.steps_per_update=8"
FAMILIES = {
    "dqn": f"{REPLAYING} variant=dqn",
    "rainbow": f"{REPLAYING} variant=rainbow",
    "recurrent": f"{REPLAYING} variant=recurrent",
    "iqn": f"{REPLAYING} algo=iqn",
    "pqn": "algo=pqn steps=64 num_envs=4 algo.rollout_steps=8",
    "a2c": "algo=a2c steps=320 num_envs=4",
    "reinforce": "algo=reinforce steps=400",
    "atari": f"{REPLAYING} env=pong steps=240",
}
TWIN = f"{REPLAYING} variant=combined steps=480 log.rows=20 eval.episodes=0 wandb.mode=disabled"
FRAME_COMPRESSION = 10  # a cautious figure for Atari's screens in a checkpoint
RUN_BYTES = 1_000_000  # curves, logs and a small policy
CHECKS_GB = 4
SIGNAL_SECONDS = 60


@borrowed()
def doctor(grid: Grid) -> int:
    """The exit code: 1 if any check failed."""
    home = Path(grid.launch.output_dir).expanduser().absolute()
    try:
        home.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="doctor-", dir=home))
    except OSError as error:
        _show("disk", False, f"{error}. Choose an output_dir that you can write to.")
        return 1
    lock, launcher = launch_lock(folder), grid.launcher
    lock.acquire(1)
    try:
        if isinstance(launcher, SlurmLauncher):
            _on_slurm(grid, folder, launcher)
        else:
            machine = Machine.here(wants_gpus=True, cores=launcher.cores)
            _examine(_exam(grid, folder, has_gpu=bool(machine.gpus)), False, machine, lambda: False)
    finally:
        lock.release()
        failed = [name for name, (passed, _) in _findings(folder).items() if not passed]
        if not ({"job", "requeue"} & set(failed) and slurm.submitted(folder)):  # Its log is cited.
            shutil.rmtree(folder, ignore_errors=True)
    console.print(f"Failed: {', '.join(failed)}." if failed else "Every check passed.")
    return int(bool(failed))


def _exam(grid: Grid, folder: Path, *, has_gpu: bool) -> Exam:
    own = max(grid.configs.values(), key=lambda c: (c.algo.USES_GPU, c.wants_gpu, c.budget))
    device = own.device if own.device != "auto" else "cuda" if has_gpu else "cpu"
    settings = own.model_dump(mode="json")
    if isinstance(grid.launcher, SlurmLauncher):  # There, a run uses the GPU that its job holds.
        settings["device"] = device
    disk_bytes = 0
    for identity, config in grid.configs.items():
        kept = config.checkpoint.keep_last or config is own
        size = run_bytes(config) // (FRAME_COMPRESSION if config.has_large_images else 1)
        disk_bytes += len(grid.seeds[identity]) * (size * kept + RUN_BYTES)
    families = {name: _composed(words) for name, words in FAMILIES.items()}
    plan = make_plan(expand(TWIN.split(), multirun=False))
    twins = _frozen_in(folder / "whole", plan), _frozen_in(folder / "stopped", plan)
    return Exam(folder, device, families, settings, twins, disk_bytes)


def _composed(words: str) -> Settings | str:
    try:
        (config,) = expand(words.split(), multirun=False).configs.values()
    except (UserError, ImportError) as error:
        return str(error)
    return config.model_dump(mode="json")


def _frozen_in(sweep: Path, plan: Plan) -> RunFolder:
    runs = [replace(run, folder=RunFolder(sweep / run.folder.path.name)) for run in plan.runs]
    sweep.mkdir()
    replace(plan, path=sweep, runs=runs).freeze(runs, "doctor")
    return runs[0].folder


def _findings(folder: Path) -> dict[str, tuple[bool, str]]:
    return read_json(folder / FINDINGS) or {}


def _show(name: str, passed: bool, text: str) -> None:
    console.print(f"{'ok' if passed else 'FAIL':<5}{name:<20}{text}")


def _record(folder: Path, name: str, passed: bool, text: str) -> None:
    _show(name, passed, text)
    write_json(folder / FINDINGS, _findings(folder) | {name: (passed, text)})


def _examine(exam: Exam, requeue: bool, machine: Machine, should_stop: Callable[[], bool]) -> bool:
    """Makes the checks that are not yet made, and returns whether that is now all of them."""
    for name, check in checks(exam, machine):
        if name not in _findings(exam.folder):
            if should_stop():
                return False
            try:
                with sharing_cores(machine.cores):
                    _record(exam.folder, name, True, check())
            except Exception as error:
                _record(exam.folder, name, False, explanation(error))
            if name == "save" and requeue:
                _warn_own_job(should_stop)
                return False
        if name == "device" and exam.device != "cpu" and not _findings(exam.folder)[name][0]:
            # The other checks would only say the same again.
            exam = replace(exam, device="cpu", own=exam.own | {"device": "cpu"})
            return _examine(exam, requeue, machine, should_stop)
    return True


def _warn_own_job(should_stop: Callable[[], bool]) -> None:
    """As SLURM does before a time limit."""
    slurm.ask("scancel", "--signal=USR2", own_id())
    deadline = time.monotonic() + SIGNAL_SECONDS
    while not should_stop() and time.monotonic() < deadline:
        time.sleep(0.1)


def _largest_request(grid: Grid, launcher: SlurmLauncher) -> Request:
    asked = requests(make_packs(make_plan(grid).runs, 1, 0), launcher)
    request = max(asked, key=lambda each: (each.gpus, each.cpus, each.mem_gb))
    return request if launcher.mem_gb else replace(request, mem_gb=max(request.mem_gb, CHECKS_GB))


def _on_slurm(grid: Grid, folder: Path, launcher: SlurmLauncher) -> None:
    request = _largest_request(grid, launcher)
    requeue = "requeue" in sbatch_options(request, launcher) and launcher.max_num_timeout > 0
    work = partial(_examine, _exam(grid, folder, has_gpu=request.gpus > 0), requeue)
    try:
        check_path(folder)
        (job,) = Submission(folder, launcher).submit({request: [(["doctor"], work)]})
    except UserError as error:
        _record(folder, "job", False, str(error))
        return
    try:
        _follow(folder)
    except KeyboardInterrupt:
        slurm.cancel_jobs(folder)
        raise
    findings = _findings(folder)
    if "resume" in findings:
        off = "turned off in hydra.launcher, so after a time limit you must launch again"
        _record(folder, "requeue", True, f"job {job} came back" if requeue else off)
    elif "save" in findings and requeue:
        remedy = "If the cluster forbids that, launch again after each time limit."
        words = slurm.last_words(folder, job)
        _record(folder, "requeue", False, f"The job did not come back. {remedy} {words}")
    else:
        remedy = "Check hydra.launcher.setup, and that nodes see this Python and output_dir."
        _record(folder, "job", False, f"It ended early. {remedy} {slurm.last_words(folder, job)}")


def _follow(folder: Path) -> None:
    shown, last_state = 0, ""
    for pause in pauses():
        try:
            job, state = slurm.live_jobs(folder).get("doctor", ("", ""))
        except UserError as error:
            job, state = "?", str(error)
        for name, finding in list((findings := _findings(folder)).items())[shown:]:
            _show(name, *finding)
            shown += 1
        if not job or (job == "?" and "resume" in findings):
            return
        if state not in (last_state, "COMPLETING"):
            console.print(f"{'':<5}{f'job {job}':<20}{(last_state := state)}")
        time.sleep(min(pause, 5))
