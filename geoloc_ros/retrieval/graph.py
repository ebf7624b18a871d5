"""Replays a function as a CUDA graph: on one small picture, launching kernels costs more than running them."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from geoloc_ros.arrays import Array


class Graph:
    """`function` on arrays with the shapes and types of `examples`. On a CPU, it is simply called.

    The copies to and from the device are part of the graph, so a call costs one launch and one wait. Any thread may
    call it, one at a time.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], examples: Sequence[Tensor], device: str) -> None:
        self._function, self._device = function, torch.device(device)
        on_gpu = self._device.type == "cuda"
        self._inputs = [value.pin_memory() if on_gpu else value.clone() for value in examples]
        self._outputs = [torch.empty(value.shape, dtype=value.dtype, pin_memory=on_gpu) for value in self._results()]
        self._graph: torch.cuda.CUDAGraph | None = None
        if on_gpu:
            self._capture()

    @torch.no_grad()
    def _results(self) -> Sequence[Tensor]:
        return self._function(*(value.to(self._device, non_blocking=True) for value in self._inputs))

    def _run(self) -> None:
        for buffer, value in zip(self._outputs, self._results(), strict=True):
            buffer.copy_(value, non_blocking=True)

    def _capture(self) -> None:
        self._stream = torch.cuda.Stream(self._device)
        torch.cuda.synchronize(self._device)
        with torch.cuda.stream(self._stream):
            self._run()  # cuDNN and cuBLAS allocate on their first call on a stream, which a capture forbids
        self._graph = torch.cuda.CUDAGraph()
        # In the default mode, another thread's use of the GPU would spoil the capture.
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._run()

    def __call__(self, *arrays: Array) -> list[Array]:
        for buffer, value in zip(self._inputs, arrays, strict=True):
            np.copyto(buffer.numpy(), value)
        if self._graph is None:
            self._run()
        else:
            self._graph.replay()
            torch.cuda.current_stream(self._device).synchronize()
        return [buffer.numpy().copy() for buffer in self._outputs]
