"""Record a function of fixed tensors once, then replay it without its Python.

On a GPU the recording is a CUDA graph. On the CPU it is the list of kernels that ran, each bound
to its buffers, so autograd, modules and views cost nothing on replay. Both demand the same of the
function: fixed shapes, all state in tensors that are updated in place, and no reads by the host.
"""

import gc
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode
from torch.utils._pytree import tree_leaves, tree_map_only

from rl_sweeps.compute.bindings import Procedure, bind
from rl_sweeps.compute.device import Hardware
from rl_sweeps.compute.streams import Streams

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
        self._kernels: list[Procedure] | None = None

    def __call__(self) -> None:
        if self._kernels is None:
            with _Recorder() as recorder:
                self._function()
            self._kernels = recorder.kernels
            return
        with torch._C._AutoDispatchBelowADInplaceOrView(), np.errstate(all="ignore"):
            for kernel in self._kernels:
                kernel()


def is_recording() -> bool:
    return isinstance(_get_current_dispatch_mode(), _Recorder)


def run_foreign(kernel: Procedure) -> None:
    """Run a kernel that works on tensors' memory behind torch's back, and record it too."""
    kernel()
    if isinstance(recorder := _get_current_dispatch_mode(), _Recorder):
        recorder.kernels.append(kernel)


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.kernels: list[Procedure] = []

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
        if (kernel := bind(op, args, kwargs, outputs)) is not None:
            self.kernels.append(kernel)
        return result
