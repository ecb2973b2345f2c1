"""Record a function of fixed tensors, and replay it without its Python wherever that is safe.

On a GPU the recording is a CUDA graph. On the CPU it is the list of kernels that ran, each bound
to its buffers, so autograd, modules and views cost nothing on replay. Both are checked alike: the
function is watched for Python state, its first replays are compared with plain calls, and the state
that it reads is guarded from then on. At any doubt it runs eagerly, which is to say as written.
"""

import gc
import sys
import weakref
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from rl_sweeps.compute.bindings import Procedure
from rl_sweeps.compute.chains import fused
from rl_sweeps.compute.device import Hardware
from rl_sweeps.compute.guards import Guards, Watch
from rl_sweeps.compute.recorder import Recorder
from rl_sweeps.compute.streams import Streams, default_generators, host_state

ATTEMPTS = 3  # to see the same code run twice in a row: a first call may fill caches
COMPARISONS = {"cpu": 1, "cuda": 3}
# A GPU does not sum in a fixed order, so a replay may miss by this share of what the call changed.
GPU_TOLERANCE = 0.05
_IDLE_STREAMS: defaultdict[torch.device, list[Any]] = defaultdict(list)


class Captured:
    """Call it in place of the function. Every call has the function's effect exactly once."""

    def __init__(self, function: Procedure, hardware: Hardware, streams: Streams) -> None:
        self._function, self._device = function, hardware.device
        self._generators = [*streams.generators, *default_generators(self._device).values()]
        self._backend = CudaGraph(self._device) if self._device.type == "cuda" else KernelList()
        self._attempts, self._comparisons = ATTEMPTS, COMPARISONS.get(self._device.type, 1)
        self._watch: Watch | None = None
        self._guards: Guards | None = None
        self._next = self._observe if hardware.capture else function
        self.refusal: str | None = None  # why it runs eagerly, although capture is on

    def __call__(self) -> None:
        if self._guards and (changed := self._guards.changed()):
            self._refuse(f"it reads {changed}, which changes in Python")
        self._next()

    @property
    def is_replayed(self) -> bool:
        return self._next in (self._backend.replay, _nothing)

    def _refuse(self, reason: str) -> None:
        self.refusal, self._next, self._guards, self._watch = reason, self._function, None, None

    def _observe(self) -> None:
        if sys.gettrace():
            self._refuse("a debugger is attached")
            self._function()
            return
        earlier, hosts = self._watch, host_state()
        guards = Guards(earlier) if earlier else None
        recorder = Recorder(self._device, self._generators, binds=earlier is not None)
        with recorder, Watch() as watch:
            self._backend.run_eagerly(self._function)
        self._watch, self._attempts = watch, self._attempts - 1
        if problem := watch.problem or recorder.problem:
            self._refuse(problem)
        elif host_state() != hosts:
            self._refuse("it draws from `random` or `np.random`")
        elif guards and (changed := guards.changed()):
            self._refuse(f"it changes {changed} in Python")
        elif earlier and watch.code() <= earlier.code():
            self._guards, self._watch = Guards(watch, guards), None
            self._recorder, self._next = recorder, self._compare
            watch.calls.clear()  # Their frames hold the call's temporaries.
        elif not self._attempts:
            self._refuse("it runs other code from call to call")

    def _compare(self) -> None:
        """Make the call twice from one state, eagerly and replayed."""
        before = self._state()
        self._backend.run_eagerly(self._function)
        eager = self._state()
        self._restore(before)
        try:
            self._backend.record(self._function, self._recorder, self._generators)
            self._backend.replay()
            agree = all(map(self._agree, before, eager, self._state()))
            problem = None if agree else "its replay gave other numbers than a plain call"
        except Exception as error:
            problem = f"recording it failed ({repr(error)[:200]})"
        self._comparisons -= 1
        if problem:
            self._restore(eager)
            self._refuse(problem)
        elif not self._comparisons:
            self._next = self._backend.replay if self._recorder.operations else _nothing

    def _state(self) -> list[Tensor]:
        tensors = [tensor.clone() for tensor in self._recorder.state.values()]
        return tensors + [generator.get_state() for generator in self._generators]

    def _restore(self, state: list[Tensor]) -> None:
        values = iter(state)
        for tensor in self._recorder.state.values():
            tensor.copy_(next(values))
        for generator in self._generators:
            generator.set_state(next(values))

    @staticmethod
    def _agree(before: Tensor, eager: Tensor, replayed: Tensor) -> bool:
        if eager.is_cuda and eager.is_floating_point():
            before, eager, replayed = (
                x.double().nan_to_num(0, 0, 0) for x in (before, eager, replayed)
            )
            allowed = GPU_TOLERANCE * (eager - before).norm() + 1e-6 * eager.norm()
            return bool((replayed - eager).norm() <= allowed)
        return bool(((eager == replayed) | (eager.isnan() & replayed.isnan())).all())


def _nothing() -> None:
    """In place of a function that turned out to do nothing."""


class KernelList:
    def run_eagerly(self, function: Procedure) -> None:
        function()

    def record(self, function: Procedure, recorder: Recorder, generators: list[Any]) -> None:
        self._bound = recorder.tape.kernels()  # They keep their tensors alive.
        self._kernels = fused(self._bound)

    def replay(self) -> None:
        with torch._C._AutoDispatchBelowADInplaceOrView():
            for kernel in self._kernels:
                kernel()


class CudaGraph:
    """Each has a stream to itself, as destroying a graph frees its stream's cuBLAS workspace.

    Torch hands out the same 32 streams in turn, so those of dead graphs are used again.
    """

    def __init__(self, device: torch.device) -> None:
        idle = _IDLE_STREAMS[device]
        if not idle:
            gc.collect()
        self._stream = idle.pop() if idle else torch.cuda.Stream(device)
        self._graph: torch.cuda.CUDAGraph | None = None
        weakref.finalize(self, idle.append, self._stream)

    def run_eagerly(self, function: Procedure) -> None:
        """On the graph's stream, where cuDNN picks algorithms and libraries make workspaces."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            function()
        torch.cuda.current_stream().wait_stream(self._stream)

    def record(self, function: Procedure, recorder: Recorder, generators: list[Any]) -> None:
        if self._graph or not recorder.operations:
            return
        gc.collect()  # Freeing an old evaluation's graph in mid-capture would spoil this one.
        try:
            self._graph = self._capture(function, generators)
        except Exception:
            # A failed capture leaves its generators unusable, until another one ends.
            self._graph = self._capture(
                lambda: torch.zeros(1, device=self._stream.device), generators
            )
            raise

    def _capture(self, function: Procedure, generators: list[Any]) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        if torch.__version__ < "2.14":  # Later releases find the generators by themselves.
            for generator in (each for each in generators if each.device.type == "cuda"):
                graph.register_generator_state(generator)
        capturing = torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local")
        # The outer context restores the current stream, which a failed capture does not.
        with torch.cuda.stream(self._stream), capturing:
            function()
        return graph

    def replay(self) -> None:
        if self._graph:
            self._graph.replay()
