"""Turns a checkpoint into the files that a map keeps: int8 ONNX for a CPU, and half-precision weights for a GPU."""

import io
import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from geoloc_ros.errors import InputError
from geoloc_ros.retrieval.encoder import Tower, load_encoder, serialise
from geoloc_ros.retrieval.runtime import INPUTS, OnnxRunner
from geoloc_ros.retrieval.spec import Side

_FLOAT_TOLERANCE = 1e-3  # of the cells' length; rounding alone gives about 1e-6
_COLOUR_NODES = "/colour/"  # 3 x 3 products of logarithms, which 8 bits would ruin


def load_tower(checkpoint: Path, side: Side) -> Tower:
    encoder = load_encoder(checkpoint)
    return encoder.drone if side == "drone" else encoder.satellite


def example(tower: Tower) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Inputs to trace and check with: coloured blocks, partly masked."""
    side = tower.spec.image_px
    blocks = torch.randint(20, 235, (1, 3, 16, 16), generator=torch.Generator().manual_seed(0)).float()
    rgb = torch.nn.functional.interpolate(blocks, side).permute(0, 2, 3, 1).to(torch.uint8).contiguous()
    mask = torch.ones(1, side, side, dtype=torch.bool)
    mask[:, : side // 5] = False
    return rgb, mask, torch.tensor([[3.5, 0.03, 0.0], [0.25, 0.03, 0.01]])


def to_onnx(tower: Tower) -> bytes:
    """The tower in float32, colour transfer included, after checking that it gives what torch gives."""
    inputs, model = example(tower), io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        names = {"input_names": INPUTS, "output_names": ["cells", "statistics"]}
        torch.onnx.export(tower, inputs, model, opset_version=17, dynamo=False, **names)
        expected = tower(*inputs)[0][0].numpy()
    cells, _ = OnnxRunner(model.getvalue())(inputs[0][0].numpy(), inputs[1][0].numpy(), inputs[2].numpy())
    if not np.linalg.norm(cells - expected) <= _FLOAT_TOLERANCE * np.linalg.norm(expected):
        raise InputError(f"The ONNX export of {tower.spec.backbone} differs from torch. Choose another encoder.")
    return model.getvalue()


def to_int8(tower: Tower) -> bytes:
    graph = onnx.load_from_string(to_onnx(tower))
    logging.disable(logging.WARNING)  # advice to simplify the graph first, which the session does anyway
    try:
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            quantize_dynamic(
                graph,
                file.name,
                op_types_to_quantize=["MatMul"],  # ONNX Runtime's dynamic int8 convolution is slower than float
                nodes_to_exclude=[node.name for node in graph.graph.node if _COLOUR_NODES in node.name],
                weight_type=QuantType.QInt8,
                per_channel=True,
                reduce_range=True,  # x86 without VNNI saturates on 8-bit weights, and a map flies on another machine
            )
            return file.read()
    finally:
        logging.disable(logging.NOTSET)


def to_half(checkpoint: Path) -> bytes:
    encoder = load_encoder(checkpoint)
    halves = {name: value.half() if value.ndim > 1 else value for name, value in encoder.weights(whole=True).items()}
    return serialise(halves, {"encoder": encoder.spec.model_dump()})
