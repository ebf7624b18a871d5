"""The encoder on a GPU, from the weights stored in a map."""

import hashlib
from pathlib import Path

import onnxruntime
import torch
from torch import Tensor

from geoloc_ros.arrays import Array
from geoloc_ros.resources import data_home
from geoloc_ros.retrieval.encoder import Tower
from geoloc_ros.retrieval.export import example, load_tower, to_onnx
from geoloc_ros.retrieval.runtime import OnnxRunner, Runner
from geoloc_ros.retrieval.spec import Side

_TENSORRT = "TensorrtExecutionProvider"


class HalfRunner:
    """A tower in half precision on fixed buffers. Only bytes go to the device, where colour transfer runs too."""

    def __init__(self, tower: Tower, device: str) -> None:
        self._inputs = [value.to(device) for value in example(tower)]
        self._tower = tower.to(device)
        tower.backbone.half()
        tower.head.half()
        self._graph: torch.cuda.CUDAGraph | None = None
        self._outputs: tuple[Tensor, ...] = ()

    @torch.no_grad()
    def _run(self) -> None:
        self._outputs = self._tower(*self._inputs)

    def capture(self) -> None:
        """Record the kernels as a CUDA graph: at one small picture, launching them costs more than running them."""
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):  # cuDNN and cuBLAS allocate on their first calls, which a capture forbids
                self._run()
        torch.cuda.current_stream().wait_stream(stream)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._run()

    def __call__(self, rgb: Array, mask: Array, target: Array) -> tuple[Array, Array]:
        for buffer, value in zip(self._inputs, (rgb, mask, target), strict=True):
            buffer.copy_(torch.from_numpy(value.copy()))
        if self._graph is None:
            self._run()
        else:
            self._graph.replay()
        cells, statistics = (output[0].cpu().numpy() for output in self._outputs)
        return cells, statistics


def cuda_runner(weights: Path, side: Side) -> Runner:
    if not torch.cuda.is_available():
        raise RuntimeError("torch sees no GPU")
    runner = HalfRunner(load_tower(weights, side), "cuda")
    runner.capture()
    return runner


def tensorrt_runner(weights: Path, side: Side) -> Runner:
    """Through ONNX Runtime's provider. An engine suits one GPU only, so it is built and cached on the aircraft."""
    if _TENSORRT not in onnxruntime.get_available_providers():
        raise RuntimeError("this onnxruntime has no TensorRT provider")
    model = to_onnx(load_tower(weights, side))
    # The provider tells engines apart by their graph, not by their weights.
    engines = data_home() / "tensorrt" / hashlib.sha256(model).hexdigest()[:16]
    engines.mkdir(parents=True, exist_ok=True)
    options = {
        "trt_fp16_enable": True,
        "trt_layer_norm_fp32_fallback": True,
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(engines),
    }
    runner = OnnxRunner(model, [(_TENSORRT, options), "CUDAExecutionProvider"])
    if _TENSORRT not in runner.session.get_providers():  # ONNX Runtime falls back to float32 on the CPU by itself
        raise RuntimeError("TensorRT's libraries did not load")
    return runner
