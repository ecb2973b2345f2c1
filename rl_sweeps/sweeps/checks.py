"""The checks of `rl-sweeps doctor`, which run wherever the sweep's runs would.

Each returns what it found, or raises an error that names the remedy.
"""

import os
import platform
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich.filesize import decimal
from safetensors.numpy import load_file

from rl_sweeps.config.run import RunConfig
from rl_sweeps.config.validation import validated
from rl_sweeps.errors import UserError
from rl_sweeps.labels import env_label, method_name
from rl_sweeps.runs.folder import LOG, METRICS, POLICY, RunFolder
from rl_sweeps.runs.lock import Lock
from rl_sweeps.sweeps.job import require_gpu
from rl_sweeps.sweeps.machine import Machine, gigabytes
from rl_sweeps.sweeps.packing import gains_from_threads
from rl_sweeps.sweeps.status import launch_lock
from rl_sweeps.sweeps.worker import train
from rl_sweeps.tracking import account
from rl_sweeps.trainer import Trainer

Settings = dict[str, Any]
Weights = dict[str, np.ndarray]
# Two ways to train agree if they end this close, as a share of how far training moved the weights.
# It is loose because Adam turns a rounding error in a tiny gradient into a whole step.
TOLERANCE = 0.1
TIMED_SECONDS = 3.0
WARM_UP = 100  # steps or episodes, in which kernels are compiled and updates recorded
TEST_BYTES = 8_000_000


@dataclass(frozen=True)
class Exam:
    """Plain data, so that it can travel to a node."""

    folder: Path  # in the output folder; the launcher holds its launch lock
    device: str
    families: dict[str, Settings | str]  # short runs, or why one could not be composed
    own: Settings  # the costliest config of the user's sweep
    twins: tuple[RunFolder, RunFolder]  # one is left alone, and the other is stopped half way
    disk_bytes: int


def checks(exam: Exam, machine: Machine) -> Iterator[tuple[str, Callable[[], str]]]:
    """The last two are apart so that a SLURM job can requeue between them."""
    yield "device", partial(_device, exam, machine)
    yield "locks", partial(_locks, exam)
    yield "disk", partial(_disk, exam)
    yield "W&B", partial(_wandb, exam.own["wandb"]["mode"])
    yield "emulator", partial(_emulator, exam, machine)
    for family in exam.families if exam.own["capture"] else ():
        yield f"updates: {family}", partial(_updates, exam, family)
    yield "rate", partial(_rate, exam, machine)
    yield "save", partial(_save, exam)
    yield "resume", partial(_resume, exam)


def _device(exam: Exam, machine: Machine) -> str:
    host = f"{platform.node()}, {machine.cores} cores, {gigabytes(machine.memory)}"
    if exam.device == "cpu":
        return f"{host}, no GPU in use. To check one, add device=cuda."
    import torch

    from rl_sweeps.compute.device import choose_device

    require_gpu(machine)
    device = choose_device(exam.device)
    torch.ones(8, device=device).sum().item()  # Another process may hold a GPU exclusively.
    return f"{host}, {torch.cuda.get_device_name(device)}, torch {torch.__version__}"


def _locks(exam: Exam) -> str:
    if not launch_lock(exam.folder).is_held():
        raise UserError(
            f"A lock that the launcher holds in {exam.folder.parent} cannot be seen from here, so "
            "two jobs could write one run. Choose an output_dir on another file system. On "
            "Lustre, the mount option localflock does this, and flock does not."
        )
    lock = Lock(exam.folder / "test.lock")
    if not lock.acquire(5):
        raise UserError("A free lock could not be taken. Choose another output_dir.")
    lock.release()
    return f"by {lock.kind}"


def _disk(exam: Exam) -> str:
    with (exam.folder / "test.bytes").open("wb") as file:  # A quota shows only in a write.
        file.write(os.urandom(TEST_BYTES))
        os.fsync(file.fileno())
    free = shutil.disk_usage(exam.folder).free
    found = f"{decimal(free)} free, and these runs need about {decimal(exam.disk_bytes)}"
    if free < exam.disk_bytes:
        raise UserError(
            f"{found}. Free some space, choose another output_dir, or set "
            "checkpoint.keep_last=false."
        )
    return found


def _wandb(mode: str) -> str:
    if (mode := account.declared_mode(mode)) in account.NOT_ONLINE:
        return mode
    stored = account.ask()
    if mode == "online":
        stored.require_login()
    if (resolved := stored.resolve(mode)) != "online":
        return f"{resolved}. For live curves, run `wandb login` and `wandb online`."
    if problem := account.ask(verify=True).problem:
        raise UserError(
            f"{stored.host} did not accept the login: {problem}. Run `wandb login --relogin`. If "
            "this machine has no network, set wandb.mode=offline and use `rl-sweeps sync` later."
        )
    return f"online; {stored.host} accepts the login"


def _config(settings: Settings | str, **changes: Any) -> RunConfig:
    if isinstance(settings, str):
        raise UserError(settings)
    return validated(settings | changes)


def _trainer(config: RunConfig, threads: int = 1) -> closing[Trainer]:
    return closing(config.algo.build(config, [0], threads))


def _emulator(exam: Exam, machine: Machine) -> str:
    try:
        config = _config(exam.families["atari"], device="cpu", steps=10**6)
        idle = config.algo.model_copy(update={"learning_starts": config.budget})
        with _trainer(config.model_copy(update={"algo": idle}), machine.cores) as trainer:
            trainer.advance(WARM_UP)
            steps, _, seconds = _timed(trainer, TIMED_SECONDS / 6)
    except Exception as error:
        raise UserError(
            f"Atari did not run: {error}. Try `pip install --force-reinstall ale-py`."
        ) from error
    return f"Pong runs at {steps / seconds:,.0f} steps/s without learning"


def _weights(trainer: Trainer) -> Weights:
    return {name: array.copy() for name, array in trainer.policy_arrays(0).items()}


def _gap(start: Weights, expected: Weights, found: Weights) -> float:
    """How far apart two results are, as a share of how far the first is from the start."""
    moved, apart = (
        sum(float(np.square(expected[name] - other[name].astype(float)).sum()) for name in start)
        for other in (start, found)
    )
    if not moved:
        raise UserError("Training changed no weight. Reinstall torch, and then rl-sweeps.")
    return (apart / moved) ** 0.5


def _updates(exam: Exam, family: str) -> str:
    ends, remedy = [], "Set capture=false to train without recordings, which is slower."
    for capture in (False, True):
        config = _config(exam.families[family], device=exam.device, capture=capture)
        with _trainer(config) as trainer:
            start = _weights(trainer)
            trainer.advance(trainer.budget)
            ends.append(_weights(trainer))
            if capture and (notes := trainer.notes()):
                raise UserError(f"{' '.join(notes)} {remedy}")
    if not (gap := _gap(start, *ends)) <= TOLERANCE:
        raise UserError(f"Recorded updates end {gap:.0%} away from eager ones. {remedy}")
    return f"recorded and eager updates agree to {gap:.1%}"


def _timed(trainer: Trainer, seconds: float) -> tuple[int, int, float]:
    """The env steps and the budget that so many seconds get through, and the time really taken."""
    steps, progress, chunk = trainer.env_steps()[0], trainer.progress, 1
    started, spent = time.perf_counter(), 1e-9
    while trainer.progress < trainer.budget and spent < seconds:
        trainer.advance(min(trainer.budget, trainer.progress + chunk))
        trainer.diverged()  # It waits for a GPU.
        spent = time.perf_counter() - started
        chunk *= 2 if spent < seconds / 8 else 1
    return trainer.env_steps()[0] - steps, trainer.progress - progress, spent


def _rate(exam: Exam, machine: Machine) -> str:
    config = _config(exam.own)
    if starts := min(getattr(config.algo, "learning_starts", 0), 1000):
        algo = config.algo.model_copy(update={"learning_starts": starts})
        config = config.model_copy(update={"algo": algo})
    with _trainer(config, machine.cores if gains_from_threads(config) else 1) as trainer:
        trainer.advance(min(starts + WARM_UP, trainer.budget // 2))
        steps, progress, seconds = _timed(trainer, TIMED_SECONDS)
    whole = timedelta(seconds=round(seconds * config.budget / max(1, progress)))
    name = f"{method_name(exam.own)} on {env_label(exam.own)}"
    return f"{name} trains at {steps / seconds:,.0f} steps/s, so one run takes about {whole}"


def _train(exam: Exam, folder: RunFolder, status: str, should_stop: Callable[[], bool]) -> Settings:
    train([folder], 1, should_stop, exam.device)
    if (result := folder.result() or {}).get("status") != status:
        raise UserError(result.get("error") or f"The run is {result.get('status')}, not {status}.")
    return result


def _save(exam: Exam) -> str:
    whole, stopped = exam.twins
    _train(exam, whole, "finished", lambda: False)
    half = (whole / METRICS).stat().st_size // 2
    curve = stopped / METRICS
    result = _train(
        exam, stopped, "interrupted", lambda: curve.exists() and curve.stat().st_size > half
    )
    return f"a run stopped and saved at step {result['env_steps']}"


def _resume(exam: Exam) -> str:
    whole, stopped = exam.twins
    result = _train(exam, stopped, "finished", lambda: False)
    remedy = "Choose an output_dir on another file system, and check again."
    if "resumed from" not in (stopped / LOG).read_text():
        raise UserError(f"The run began again, without its checkpoint. {remedy}")
    if result["weights_sha256"] == (whole.result() or {}).get("weights_sha256"):
        return "it ended with the very weights of an undisturbed run"
    with _trainer(whole.config().model_copy(update={"device": exam.device})) as trainer:
        gap = _gap(_weights(trainer), load_file(whole / POLICY), load_file(stopped / POLICY))
    # A GPU rounds differently each time, and so does another kind of processor.
    if not gap <= TOLERANCE:
        raise UserError(f"The resumed run ended {gap:.0%} away from an undisturbed one. {remedy}")
    return f"it ended within {gap:.1%} of an undisturbed run"
