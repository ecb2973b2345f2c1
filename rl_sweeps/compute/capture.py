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
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode
from torch.utils._pytree import tree_leaves, tree_map_only

from rl_sweeps.compute.bindings import Procedure, bind
from rl_sweeps.compute.device import Hardware
from rl_sweeps.compute.fusion import Instructions, fused
from rl_sweeps.compute.guards import Guards, Watch, place_of
from rl_sweeps.compute.streams import Streams, default_generators, host_state

Kernel = Procedure | Instructions
ATTEMPTS = 3  # to see the same code run twice in a row: a first call may fill caches
COMPARISONS = {"cpu": 1, "cuda": 3}
# A GPU does not sum in a fixed order, so a replay may miss by this share of what the call changed.
GPU_TOLERANCE = 0.05
SMALL_BYTES = 2**16  # BatchNorm writes its running means without declaring it.
CONSTANTS = {"arange", "linspace", "ones", "ones_like", "full", "full_like", "scalar_tensor"}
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
        recorder = _Recorder(self._device, self._generators, binds=earlier is not None)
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

    def record(self, function: Procedure, recorder: "_Recorder", generators: list[Any]) -> None:
        self._kernels = fused(recorder.needed_kernels())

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

    def record(self, function: Procedure, recorder: "_Recorder", generators: list[Any]) -> None:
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


def is_recording() -> bool:
    recorder = _get_current_dispatch_mode()
    return isinstance(recorder, _Recorder) and recorder.binds


def run_foreign(kernel: Procedure) -> None:
    """Run a kernel that works on tensors' memory behind torch's back, and record it too."""
    kernel()
    if isinstance(recorder := _get_current_dispatch_mode(), _Recorder):
        recorder.kernels.append(kernel)


class _Recorder(TorchDispatchMode):
    """Notes each operation, and the tensors that outlast the call and that it may change."""

    def __init__(self, device: torch.device, generators: list[Any], binds: bool) -> None:
        super().__init__()
        self._generators = {generator._cdata for generator in generators}
        self._on_gpu, self._made = device.type == "cuda", set[int]()
        self.binds = binds and not self._on_gpu
        self.kernels: list[Kernel] = []
        self.state: dict[int, Tensor] = {}
        self.operations = 0
        self._constants: dict[int, Kernel] = {}  # the kernel that fills each, by its address
        self.problem: str | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # The guard against torch.compile would import it, which takes seconds.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        profiler = sys.getprofile()
        sys.setprofile(None)  # Watching what follows would double its cost.
        try:
            self.problem = self.problem or self._note(op, args, kwargs or {}, result)
        finally:
            sys.setprofile(profiler)
        return result

    def _note(self, op: Any, args: Any, kwargs: dict[str, Any], result: Any) -> str | None:
        given = tree_leaves((args, kwargs))
        operands = [each for each in given if isinstance(each, Tensor)]
        outputs = [each for each in tree_leaves(result) if isinstance(each, Tensor)]
        if _needs_values(op, operands):
            return f"{place_of(sys._getframe())} reads a tensor's values back into Python"
        if any(each.is_cuda != self._on_gpu or each.is_sparse for each in operands + outputs):
            return f"{place_of(sys._getframe())} uses a tensor that is sparse or on another device"
        drawn_from: list[Any] = [each for each in given if isinstance(each, torch.Generator)]
        if {each._cdata for each in drawn_from} - self._generators:
            return f"{place_of(sys._getframe())} draws from a generator of its own"
        self.operations += 1
        known = {each.untyped_storage().data_ptr() for each in operands}
        written = _written(op, args, kwargs)
        for operand in operands:
            storage = operand.untyped_storage()
            if op is torch.ops.aten.lift_fresh.default:
                self._made.add(storage.data_ptr())
            may_change = storage.nbytes() <= SMALL_BYTES or any(operand is w for w in written)
            if may_change and storage.data_ptr() not in self._made:
                self.state.setdefault(storage.data_ptr(), operand.new_empty(0).set_(storage))
        self._made |= {each.untyped_storage().data_ptr() for each in outputs} - known
        if self.binds:
            # Aliases keep their shapes, whatever is later done in place to the originals' shapes.
            aliases = tree_map_only(Tensor, Tensor.detach, (args, kwargs, tree_leaves(result)))
            if (kernel := bind(op, *aliases)) is not None:
                self.kernels.append(kernel)
                self._note_constants(op, kernel, known, outputs, written)
        return None

    def _note_constants(
        self, op: Any, kernel: Kernel, read: set[int], outputs: list[Tensor], written: list[Any]
    ) -> None:
        """What follows from no changing input is worked out once, unless it is written to."""
        name = op.overloadpacket.__name__
        for each in written:
            if isinstance(each, Tensor):
                self._constants.pop(each.untyped_storage().data_ptr(), None)
        is_pure = not (written or torch.Tag.nondeterministic_seeded in op.tags)
        if len(outputs) == 1 and (
            name in CONSTANTS or (is_pure and read and read <= self._constants.keys())
        ):
            self._constants[outputs[0].untyped_storage().data_ptr()] = kernel

    def needed_kernels(self) -> list[Kernel]:
        constant = {id(kernel) for kernel in self._constants.values()}
        return [kernel for kernel in self.kernels if id(kernel) not in constant]


def _needs_values(op: Any, operands: list[Tensor]) -> bool:
    if op is torch.ops.aten.index.Tensor:  # Only a mask makes its shape depend on the values.
        return any(index.dtype in (torch.bool, torch.uint8) for index in operands[1:])
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags))


def _written(op: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    if not op._schema.is_mutable:
        return []
    given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
    changed = [a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]
    return tree_leaves([given.get(name) for name in changed])
