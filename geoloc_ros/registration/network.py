"""The dense-feature network. Flight runs its ONNX export and does not import this."""

import io
import warnings
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from geoloc_ros.errors import InputError
from geoloc_ros.registration.features import CHANNELS, STRIDE


def _layer(inputs: int, outputs: int, dilation: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation, bias=False), nn.BatchNorm2d(outputs)]


class DenseNetwork(nn.Module):
    """(B, 1, H, W) normalised grey → (B, CHANNELS, H/2, W/2). Widths are multiples of 16 to fill CPU vectors."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            # An even kernel centres each cell on its own 2 x 2 pixels.
            *(nn.Conv2d(1, 16, 6, STRIDE, 2, bias=False), nn.BatchNorm2d(16), nn.ReLU()),
            *(*_layer(16, 32), nn.ReLU()),
            *(*_layer(32, 16), nn.ReLU()),
            *(*_layer(16, 16, dilation=2), nn.ReLU()),
            *(*_layer(16, 16), nn.ReLU()),
            nn.Conv2d(16, CHANNELS, 3, padding=1, bias=False),
            # No offset: unrelated ground then scores 0 on average, as masked ground does.
            nn.BatchNorm2d(CHANNELS, affine=False),
        )

    def forward(self, image: Tensor) -> Tensor:
        cells = self.layers(image).float()
        return cells * torch.rsqrt((cells * cells).sum(1, keepdim=True) + CHANNELS / 2)


class _ChannelsLast(nn.Module):
    def forward(self, cells: Tensor) -> Tensor:
        return cells.permute(0, 2, 3, 1)


def load(weights: Path) -> DenseNetwork:
    network = DenseNetwork()
    try:
        network.load_state_dict(load_file(weights))
    except (SafetensorError, RuntimeError):
        raise InputError(f"{weights} is cut short, or is not a file that geoloc-train dense wrote.") from None
    if not all(values.isfinite().all() for values in network.state_dict().values()):
        raise InputError(f"{weights} holds weights that are not numbers. Train again with a lower --learning-rate.")
    return network


def export(weights: Path) -> bytes:
    """The ONNX model that `DenseFeatures` runs."""
    model = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            nn.Sequential(load(weights), _ChannelsLast()).eval(),
            (torch.zeros(1, 1, 32, 32),),
            model,  # type: ignore[arg-type]
            input_names=["image"],
            dynamic_axes={"image": {2: "height", 3: "width"}},
            opset_version=17,
            dynamo=False,
        )
    return model.getvalue()
