"""Which runs share a process, and what each process needs."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from rl_sweeps.config.networks import RecurrentOption
from rl_sweeps.config.run import RunConfig
from rl_sweeps.errors import UserError
from rl_sweeps.sweeps.machine import Machine, gigabytes
from rl_sweeps.sweeps.plan import Run, by_config

PROCESS_BYTES = 700_000_000  # Python, its libraries and W&B's service
CUDA_BYTES = 2_000_000_000  # a CUDA context's share of the host, and at most of the GPU
GPU_SHARE = 0.8
BUNDLE_COST = 2_000_000  # about a minute of steps
BUNDLE_RUNS = 256
FEW_PACKS = 32


@dataclass(frozen=True)
class Pack:
    """The runs of one process: seeds of one config, or several quick configs in turn.

    It is plain data, so that it can travel to a node.
    """

    folders: tuple[Path, ...]
    run_bytes: int
    threaded: bool  # whether more cores make it faster
    cores: int
    device: str
    wants_gpu: bool
    most_at_once: int

    @property
    def data_bytes(self) -> int:
        return self.run_bytes * min(len(self.folders), self.most_at_once)

    @property
    def threads(self) -> int:
        return self.cores if self.threaded else 1

    @property
    def takes_gpu(self) -> bool:
        """If there is one."""
        return self.wants_gpu if self.device == "auto" else self.device != "cpu"

    def fits_gpu(self, gpu_bytes: int) -> bool:
        return self.data_bytes + CUDA_BYTES < GPU_SHARE * gpu_bytes

    def host_bytes(self, gpu_bytes: int | None = None) -> int:
        """Replay lives on the GPU if there is one that it fits."""
        if gpu_bytes is None:
            return PROCESS_BYTES * (1 if self.threaded else self.cores) + self.data_bytes
        return PROCESS_BYTES + CUDA_BYTES + self.data_bytes * (not self.fits_gpu(gpu_bytes))

    def singles(self) -> list["Pack"]:
        return [replace(self, folders=(folder,)) for folder in self.folders]


def run_bytes(config: RunConfig) -> int:
    return config.algo.memory_bytes(config, config.spec)


def make_packs(runs: list[Run], processes: int, memory: float) -> list[Pack]:
    """As few packs as keep so many processes busy and fit the memory, the costliest first."""
    groups, packs, quick = by_config(runs), [], []
    for config, seeds in sorted(groups, key=lambda group: -_cost(group[0])):
        size = run_bytes(config)
        fitting = int(memory / processes / (size + 1))
        most = max(1, min(config.algo.max_pack(config, config.spec), fitting))
        count = min(len(seeds), max(-(-len(seeds) // most), -(-processes // len(groups))))
        threaded = config.algo.processes() == 1 and gains_from_threads(config)
        device = config.device if config.algo.USES_GPU else "cpu"
        needs = size, threaded, config.algo.processes(), device, wants_gpu(config)
        for index in range(count):
            folders = tuple(run.folder.path.absolute() for run in seeds[index::count])
            pack, cost = Pack(folders, *needs, len(folders)), _cost(config) * len(folders)
            if count == 1 and cost < BUNDLE_COST and _may_follow_others(config, pack):
                quick.append((pack, cost))
            else:
                packs.append(pack)
    if len(quick) > FEW_PACKS or any(run.config.stage == "tuning" for run in runs):
        return packs + _bundled(quick, processes)
    return packs + [pack for pack, _ in quick]


def wants_gpu(config: RunConfig) -> bool:
    return config.algo.USES_GPU and config.wants_gpu


def gains_from_threads(config: RunConfig) -> bool:
    return config.has_large_images or config.env.uses_threads()


def _may_follow_others(config: RunConfig, pack: Pack) -> bool:
    """The user's code could leave something behind in a process, for the next config to find."""
    ours = all(option.built_in for option in config.options.values())
    modest = pack.cores == 1 and not (pack.threaded or pack.wants_gpu)
    return ours and modest and config.env.packable() and not config.env.user_modules()


def _bundled(quick: list[tuple[Pack, float]], processes: int) -> list[Pack]:
    """Starting a process takes longer than one of these packs does."""
    packs = [pack for pack, _ in quick]
    cost, runs = sum(cost for _, cost in quick), sum(len(pack.folders) for pack in packs)
    count = max(processes, math.ceil(cost / BUNDLE_COST), math.ceil(runs / BUNDLE_RUNS))
    return [
        replace(
            max(share, key=lambda pack: pack.run_bytes),
            folders=tuple(folder for pack in share for folder in pack.folders),
            device="cpu",
            most_at_once=max(pack.most_at_once for pack in share),
        )
        for index in range(count)
        if (share := packs[index::count])
    ]


def _cost(config: RunConfig) -> float:
    """Only the order matters: a long run that starts last leaves the other cores idle."""
    memory = 5 if isinstance(config.network, RecurrentOption) else 1
    return config.budget * memory * (100 if config.has_large_images else 1)


def usable_gpus(pack: Pack, machine: Machine) -> list[str]:
    names = list(machine.gpus) if pack.takes_gpu else []
    if pack.device.startswith("cuda:"):
        names = names[int(pack.device[5:]) :][:1]
    if pack.device.startswith("cuda") and not names:
        raise UserError(
            f"device={pack.device} needs a GPU that is not here: PyTorch sees {len(machine.gpus)}. "
            "Choose device=auto or device=cpu, or check the driver and your build of torch."
        )
    return names


def check_fits(pack: Pack, available: float, gpu_bytes: int | None, remedy: str) -> None:
    if (needed := pack.host_bytes(gpu_bytes)) > available:
        raise UserError(
            f"{pack.folders[0].name} needs {gigabytes(needed)} of memory, and there is "
            f"{gigabytes(available)}. Lower buffer.capacity (or the sizes of the batch and the "
            f"network), or {remedy}."
        )


def fit_to_machine(
    packs: list[Pack], machine: Machine, runs_per_gpu: int, total: int
) -> list[Pack]:
    """Give threaded packs their share of the cores, and refuse any that cannot run here.

    The share follows from the sweep's `total` runs, not from what is left of it, so that a
    relaunch gives a run the same threads and therefore the same rounding.
    """
    fitted = []
    for pack in packs:
        gpus = usable_gpus(pack, machine)
        gpu_bytes = min((machine.gpus[name] for name in gpus), default=None)
        check_fits(pack, machine.memory, gpu_bytes, "use a larger machine")
        at_once = min(total, machine.memory // pack.host_bytes(gpu_bytes))
        if gpu_bytes:
            at_once = min(at_once, sum(sharers(pack, machine, g, runs_per_gpu) for g in gpus))
        cores = max(1, machine.cores // at_once) if pack.threaded else pack.cores
        fitted.append(replace(pack, cores=cores))
    return fitted


def sharers(pack: Pack, machine: Machine, gpu: str, runs_per_gpu: int) -> int:
    """How many such packs this GPU takes."""
    fitting = int(GPU_SHARE * machine.gpus[gpu] / (pack.data_bytes + CUDA_BYTES))
    return 1 if gpu in machine.exclusive else max(1, min(runs_per_gpu, fitting))
