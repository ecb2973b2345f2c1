"""Record a function of fixed tensors once, then replay it without its Python.

On a GPU the recording is a CUDA graph. On the CPU it is the list of kernels that ran, each bound
to its buffers, so autograd, modules and views cost nothing on replay. Both demand the same of the
function: fixed shapes, all state in tensors that are updated in place, and no reads by the host.
"""

import gc
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode
from torch.utils._pytree import tree_leaves, tree_map_only

from rl_sweeps.compute.device import Hardware
from rl_sweeps.compute.streams import Streams

Procedure = Callable[[], object]

# cuDNN picks its algorithms, and libraries allocate their workspaces, in these first calls.
CUDA_WARM_UP_CALLS = 3


def captured(function: Procedure, hardware: Hardware, streams: Streams) -> Procedure:
    """The function, made faster where possible. Every call does its work exactly once."""
    if not hardware.capture:
        return function
    return CudaGraph(function, streams) if hardware.device.type == "cuda" else KernelList(function)


class CudaGraph:
    """The warm-up calls are real ones and capture runs nothing, so neither disturbs training."""

    def __init__(self, function: Procedure, streams: Streams) -> None:
        self._function, self._streams = function, streams
        self._side_stream = torch.cuda.Stream()
        self._calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if self._calls < CUDA_WARM_UP_CALLS:
            self._calls += 1
            self._side_stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._side_stream):
                self._function()
            torch.cuda.current_stream().wait_stream(self._side_stream)
            return
        if self._graph is None:
            gc.collect()  # Freeing an old evaluation's graph in mid-capture would spoil this one.
            self._graph = torch.cuda.CUDAGraph()
            for generator in self._streams.generators:
                self._graph.register_generator_state(generator)
            with torch.cuda.graph(self._graph, stream=self._side_stream):
                self._function()
        self._graph.replay()


class KernelList:
    def __init__(self, function: Procedure) -> None:
        self._function = function
        self._kernels: list[Callable[[], Any]] | None = None

    def __call__(self) -> None:
        if self._kernels is None:
            with _Recorder() as recorder:
                self._function()
            self._kernels = recorder.kernels
            return
        with torch._C._AutoDispatchBelowADInplaceOrView():
            for kernel in self._kernels:
                kernel()


def run_foreign(kernel: Procedure) -> None:
    """Run a kernel that works on tensors' memory behind torch's back, and record it too."""
    kernel()
    if isinstance(recorder := _get_current_dispatch_mode(), _Recorder):
        recorder.kernels.append(kernel)


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.kernels: list[Callable[[], Any]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # The guard against torch.compile would import it, which takes seconds.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags):
            raise RuntimeError(f"{op} depends on values on the host, so it cannot be captured.")
        result = op(*args, **(kwargs or {}))
        # Aliases keep their shapes, whatever is later done in place to the originals' shapes.
        args, kwargs, outputs = tree_map_only(
            Tensor, Tensor.detach, (args, kwargs or {}, tree_leaves(result))
        )
        name = op.overloadpacket.__name__
        if op.is_view or torch.Tag.inplace_view in op.tags or name in _COMPUTE_NOTHING:
            return result
        if op._schema.is_mutable:
            self.kernels.append(_bound(op, args, kwargs))
        elif name in ("zeros", "zeros_like", "new_zeros"):
            self.kernels.append(outputs[0].zero_)
        elif name in ("_to_copy", "clone"):
            self.kernels.append(partial(outputs[0].copy_, args[0]))
        elif (writer := _writing_overload(op)) and None not in outputs:
            names = [argument.name for argument in writer._schema.arguments if argument.is_out]
            self.kernels.append(
                _bound(writer, args, kwargs | dict(zip(names, outputs, strict=True)))
            )
        else:
            self.kernels.append(partial(_run_and_copy, partial(op, *args, **kwargs), outputs))
        return result


_COMPUTE_NOTHING = {"_unsafe_view", "empty", "empty_like", "empty_strided", "new_empty"}
# Torch's own bindings take half as long to call as the operators, with the same arguments here.
_SAME_IN_PYTHON = {
    *("add", "sub", "mul", "div", "bmm", "baddbmm", "addcmul", "sigmoid", "tanh", "sum", "argmax"),
    *("gather", "index_select", "cat", "stack", "lt", "gt", "where", "cumsum", "abs"),
    *("add_", "mul_", "div_", "abs_", "relu_", "copy_", "clamp_min_", "uniform_", "normal_"),
}


def _bound(op: Any, args: Any, kwargs: Any) -> Callable[[], Any]:
    name = op.overloadpacket.__name__
    if name in _SAME_IN_PYTHON:
        return partial(getattr(Tensor if name.endswith("_") else torch, name), *args, **kwargs)
    return partial(op._op, *args, **kwargs)


@cache
def _writing_overload(op: Any) -> Any:
    """The form of `op` that writes into given tensors, if torch has one."""

    def inputs(overload: Any) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in overload._schema.arguments if not a.is_out]

    for name in op.overloadpacket.overloads():
        overload = getattr(op.overloadpacket, name)
        if any(a.is_out for a in overload._schema.arguments) and inputs(overload) == inputs(op):
            return overload
    return None


def _run_and_copy(kernel: Callable[[], Any], outputs: list[Any]) -> None:
    for output, fresh in zip(outputs, tree_leaves(kernel()), strict=True):
        if isinstance(output, Tensor):
            output.copy_(fresh)
