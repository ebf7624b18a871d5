"""The encoder and the exact search on a GPU, from what is stored in a map."""

import hashlib
from pathlib import Path

import onnxruntime
import torch
from torch import Tensor

from geoloc_ros.arrays import Array
from geoloc_ros.resources import data_home
from geoloc_ros.retrieval.encoder import Tower
from geoloc_ros.retrieval.export import example, load_tower, to_onnx
from geoloc_ros.retrieval.graph import Graph
from geoloc_ros.retrieval.runtime import OnnxRunner, Runner
from geoloc_ros.retrieval.spec import Side

_TENSORRT = "TensorrtExecutionProvider"


class HalfRunner:
    """A tower in half precision. Only bytes go to the device, where colour transfer runs too."""

    def __init__(self, tower: Tower, device: str) -> None:
        self._graph = Graph(tower.to(device).in_precision(torch.float16), example(tower), device)

    def __call__(self, rgb: Array, mask: Array, target: Array) -> tuple[Array, Array]:
        cells, statistics = self._graph(rgb, mask, target)
        return cells[0], statistics[0]


class ExactIndex:
    """Ranks (N, D) float32 `tiles` for a fixed number of queries, as FAISS's flat index does."""

    def __init__(self, tiles: Array, queries: int, cosine: bool, device: str = "cuda") -> None:
        vectors = torch.tensor(tiles, device=device)

        def ranked(asked: Tensor) -> tuple[Tensor, Tensor]:
            scores = asked @ vectors.T if cosine else torch.cdist(asked, vectors).square()
            return tuple(scores.sort(descending=cosine))

        self._graph = Graph(ranked, [torch.zeros(queries, tiles.shape[1])], device)

    def search(self, queries: Array, count: int) -> tuple[Array, Array]:
        """(Q, count) dot products or squared distances, best first, and their tiles' numbers."""
        scores, tiles = self._graph(queries)
        return scores[:, :count], tiles[:, :count]


def cuda_runner(weights: Path, side: Side) -> Runner:
    if not torch.cuda.is_available():
        raise RuntimeError("torch sees no GPU")
    return HalfRunner(load_tower(weights, side), "cuda")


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
