"""Runs one tower on one picture: on a GPU while that works, and otherwise in int8 on one CPU thread."""

import ctypes
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnxruntime

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.retrieval.spec import Side

# (S, S, 3) uint8, its mask and the (2, 3) colour target → (N, N, dimensions) cells, and the picture's statistics.
Runner = Callable[[Array, Array, Array], tuple[Array, Array]]

INPUTS = ["rgb", "mask", "target"]
_RUNTIMES = ("auto", "cpu", "cuda", "tensorrt")
_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


class OnnxRunner:
    def __init__(self, model: Path | bytes, providers: Sequence[Any] = ("CPUExecutionProvider",)) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model, options, providers=providers)
        self._inputs = {entry.name for entry in self.session.get_inputs()}  # an export drops those it does not use

    def __call__(self, rgb: Array, mask: Array, target: Array) -> tuple[Array, Array]:
        feed = dict(zip(INPUTS, (rgb[None], mask[None], target), strict=True))
        cells, statistics = self.session.run(None, {name: feed[name] for name in self._inputs})
        return cells[0], statistics[0]


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _has_gpu() -> bool:
    """Asks the driver, because importing torch to ask costs seconds and hundreds of megabytes."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def _gpu_runner(name: str, weights: Path, side: Side) -> Runner:
    from geoloc_ros.retrieval import gpu

    return gpu.tensorrt_runner(weights, side) if name == "tensorrt" else gpu.cuda_runner(weights, side)


class Runtime:
    """A `Runner` for an int8 model and its checkpoint. GEOLOC_RUNTIME chooses how, and `name` says what is in use."""

    def __init__(self, model: Path | bytes, checkpoint: Path, side: Side) -> None:
        wanted = os.environ.get("GEOLOC_RUNTIME", "").strip().lower() or "auto"
        if wanted not in _RUNTIMES:
            raise InputError(f"GEOLOC_RUNTIME is {wanted!r}. Set it to one of {', '.join(_RUNTIMES)}.")
        self._cpu = OnnxRunner(model)  # loaded now, so that a GPU's failure costs no frame
        self.gpu: Runner | None = None
        self.gpu_error: str | None = None
        self.name = ("cuda" if _has_gpu() else "cpu") if wanted == "auto" else wanted
        if self.name != "cpu":
            try:
                self.gpu = _gpu_runner(self.name, checkpoint, side)
            except Exception as error:
                if wanted != "auto":
                    cause = first_line(error)
                    raise InputError(f"GEOLOC_RUNTIME={wanted} cannot start ({cause}). Mend or unset it.") from error
                self._give_up_gpu(error)

    def __call__(self, rgb: Array, mask: Array, target: Array) -> tuple[Array, Array]:
        def encode(gpu: Runner) -> tuple[Array, Array]:
            cells, statistics = gpu(rgb, mask, target)
            if not np.isfinite(cells).all():
                raise FloatingPointError("half precision overflowed")
            return cells, statistics

        return self.on_gpu(encode) or self._cpu(rgb, mask, target)

    def on_gpu(self, work: Callable[[Runner], _Result]) -> _Result | None:
        """The result of `work`, which is given the GPU's runner. None if there is no GPU, or once it has failed."""
        if self.gpu is not None:
            try:
                return work(self.gpu)
            except Exception as error:  # each GPU library has its own errors, and none is worth an aircraft
                self._give_up_gpu(error)
        return None

    def _give_up_gpu(self, error: Exception) -> None:
        self.gpu, self.gpu_error, self.name = None, first_line(error), "cpu"
        _log.warning("Retrieval runs on the CPU from now on, because the GPU failed: %s", self.gpu_error)
