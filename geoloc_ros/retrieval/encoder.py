"""The encoder of views and tiles. Flight on a CPU runs its ONNX export and does not import this."""

import copy
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from geoloc_ros.errors import InputError
from geoloc_ros.retrieval.colour import ColourTransfer
from geoloc_ros.retrieval.runtime import first_line
from geoloc_ros.retrieval.spec import CHECKPOINT_FORMAT, EncoderSpec, read_checkpoint, seal

_HEAD_WIDTH = 256


def _backbone(spec: EncoderSpec, download: bool) -> nn.Module:
    try:
        config = timm.models.get_pretrained_cfg(spec.backbone)
    except RuntimeError:
        config = None
    if config is None:
        raise InputError(f"timm has no model called {spec.backbone}. Choose one from timm.list_pretrained().")
    options: dict[str, Any] = {"img_size": spec.image_px} if config.fixed_input_size else {}
    if spec.grid > 1:
        options |= {"features_only": True, "out_indices": ((spec.depth or 0) - 1,)}
    else:
        options |= {"num_classes": 0}
    try:
        return timm.create_model(spec.backbone, pretrained=download, **options)
    except (AssertionError, IndexError) as error:
        raise InputError(f"{spec.backbone} cannot be cut at depth {spec.depth}. Choose a smaller one.") from error
    except Exception as error:  # the hub's client raises its HTTP library's own errors
        cause = first_line(error)
        raise InputError(f"Could not load {spec.backbone} ({cause}). Connect to huggingface.co once.") from error


class _GridHead(nn.Module):
    """(B, C, H, W) tokens → (B, dimensions, H, W). Its wide layers are Linear, because those are quantised."""

    def __init__(self, channels: int, dimensions: int) -> None:
        super().__init__()
        self.tokens = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, _HEAD_WIDTH), nn.GELU(), nn.Linear(_HEAD_WIDTH, 2 * dimensions)
        )
        self.neighbours = nn.Conv2d(2 * dimensions, dimensions, 3, padding=1)

    def forward(self, tokens: Tensor, shares: Tensor) -> Tensor:
        return self.neighbours(self.tokens(tokens.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) * shares)


class Tower(nn.Module):
    """One side's whole path from pixels to cells."""

    def __init__(self, spec: EncoderSpec, backbone: nn.Module, head: nn.Module, recolour: bool) -> None:
        super().__init__()
        self.spec, self.backbone, self.head, self.recolour = spec, backbone, head, recolour
        self.colour = ColourTransfer()
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(backbone.pretrained_cfg[name])[:, None, None], False)

    def in_precision(self, dtype: torch.dtype) -> "Tower":
        """Converts the weights. Colour transfer and the cells stay in float32."""
        self.backbone.to(dtype)
        self.head.to(dtype)
        return self

    def prepare(self, rgb: Tensor, mask: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The backbone's input, which is 0 outside the mask, and the pictures' own colour statistics."""
        image, valid = rgb.permute(0, 3, 1, 2).float(), mask[:, None].float()
        with torch.autocast(rgb.device.type, enabled=False):  # sums over a picture overflow half precision
            recoloured, statistics = self.colour(image, valid, target)
        return ((recoloured if self.recolour else image) - self.mean) / self.std * valid, statistics

    def features(self, image: Tensor) -> Tensor:
        """All that the backbone does, so that training can keep it when the backbone is frozen."""
        features = self.backbone(image.to(next(self.backbone.parameters()).dtype))
        return features[0] if self.spec.grid > 1 else features

    def shares(self, mask: Tensor) -> Tensor:
        """(B, 1, T, T): how much of each token is inside the mask."""
        valid = mask[:, None].float()
        if self.spec.grid == 1:  # a GPU would pool a whole picture in one thread
            return valid.mean((2, 3), keepdim=True)
        return functional.avg_pool2d(valid, self.spec.image_px // (2 * self.spec.grid + 1))

    def cells(self, features: Tensor, shares: Tensor) -> Tensor:
        """(B, N, N, dimensions), one token apart. A grid cell's length is its share inside the mask, so a dot
        product of two tiles counts only the ground that both of them see."""
        if self.spec.grid == 1:
            vectors = self.head(features).float()
            return (functional.normalize(vectors) if self.spec.normalise else vectors)[:, None, None]
        pooled = functional.avg_pool2d(self.head(features, shares.to(features.dtype)).float() * shares, 2, 1)
        return (functional.normalize(pooled) * functional.avg_pool2d(shares, 2, 1)).permute(0, 2, 3, 1)

    def forward(self, rgb: Tensor, mask: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """(B, S, S, 3) uint8, (B, S, S) bool and (2, 3) colour statistics → cells, and the pictures' statistics."""
        image, statistics = self.prepare(rgb, mask, target)
        return self.cells(self.features(image), self.shares(mask)), statistics


class Encoder(nn.Module):
    """A `drone` and a `satellite` tower, which are the same weights if the spec says `shared`."""

    def __init__(self, spec: EncoderSpec, download: bool = True) -> None:
        super().__init__()
        self.spec = spec
        backbone = _backbone(spec, download and spec.pretrained).requires_grad_(not spec.frozen)
        head: nn.Module
        if spec.grid == 1:
            head = nn.Linear(backbone.head_hidden_size, spec.dimensions)
        else:
            side_px = backbone.feature_info.reduction()[0] * (2 * spec.grid + 1)
            if spec.image_px != side_px:
                raise InputError(f"A grid of {spec.grid} on {spec.backbone} needs encoder.image_px={side_px}.")
            head = _GridHead(backbone.feature_info.channels()[0], spec.dimensions)
        self.drone = Tower(spec, backbone, head, spec.colour_transfer != "none")
        if not spec.shared:
            backbone, head = backbone if spec.frozen else copy.deepcopy(backbone), copy.deepcopy(head)
        self.satellite = Tower(spec, backbone, head, spec.colour_transfer == "both")
        self.register_buffer("colour_target", torch.ones(2, 3))  # of the training set; a map brings its own

    def train(self, mode: bool = True) -> "Encoder":
        super().train(mode)
        if self.spec.frozen:
            self.drone.backbone.eval()
        return self

    def weights(self, whole: bool = False) -> dict[str, Tensor]:
        """Each tensor once. A frozen backbone is left out, unless the weights must be `whole`."""
        repeats = ["satellite." if self.spec.shared else "satellite.backbone."] * (self.spec.shared or self.spec.frozen)
        omitted = (*repeats, *["drone.backbone."] * (self.spec.frozen and not whole))
        return {name: value for name, value in self.state_dict().items() if not name.startswith(omitted)}

    def set_weights(self, weights: dict[str, Tensor], path: Path) -> None:
        """The inverse of `weights`, for those read from `path`."""
        whole = _has_backbone(weights)
        shapes = [{name: value.shape for name, value in part.items()} for part in (weights, self.weights(whole))]
        if shapes[0] != shapes[1]:
            raise InputError(f"{path} holds the weights of another model than {self.spec.backbone} as set here.")
        self.load_state_dict(weights, strict=False)


def serialise(weights: dict[str, Tensor], recipe: dict[str, Any]) -> bytes:
    """A checkpoint."""
    arrays = {name: value.cpu().numpy() for name, value in weights.items()}
    return seal(arrays, {"format": CHECKPOINT_FORMAT, "recipe": recipe})


def _has_backbone(weights: dict[str, Tensor]) -> bool:
    return any(name.startswith("drone.backbone.") for name in weights)


def load_encoder(path: Path) -> Encoder:
    """A checkpoint's encoder, ready to use. Only a frozen backbone that is not in the file needs the network."""
    spec, _, arrays = read_checkpoint(path)
    weights = {name: torch.from_numpy(array) for name, array in arrays.items()}
    encoder = Encoder(spec, download=spec.frozen and not _has_backbone(weights))
    encoder.set_weights(weights, path)
    return encoder.train(False)
