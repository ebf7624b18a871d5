"""Runs a tower over many pictures, in batches, on all ranks."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from geoloc_ros.arrays import Array
from geoloc_ros.retrieval.encoder import Tower
from geoloc_ros.training import ranks
from geoloc_ros.training.data import Picture, Pictures
from geoloc_ros.training.workers import Progress, prefetched

_Item = TypeVar("_Item")


def half_type() -> torch.dtype | None:
    """The 16-bit type that this machine has instructions for. Emulated, it would be slower than float32."""
    if torch.cuda.is_available():
        return torch.bfloat16 if torch.cuda.get_device_capability()[0] >= 8 else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def autocast(mixed: bool) -> AbstractContextManager[object]:
    return torch.autocast(ranks.device().type, half_type(), enabled=mixed and half_type() is not None)


def in_batches(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    iterator = iter(items)
    return iter(lambda: list(itertools.islice(iterator, size)), [])


def stacked(pictures: Iterable[Picture]) -> tuple[Tensor, Tensor]:
    """Their pixels and masks on the device, still as bytes."""
    rgb, mask = (torch.from_numpy(np.stack(part)).to(ranks.device()) for part in zip(*pictures, strict=True))
    return rgb, mask


def tile_vectors(cells: Tensor) -> Tensor:
    """(B, N, N, D) cells → (B, width), as the gallery holds them."""
    return cells[:, ::2, ::2].flatten(1)


@torch.no_grad()
def describe(tower: Tower, target: Tensor, pictures: Pictures, progress: Progress, stage: str, mixed: bool) -> Array:
    """(N, width) vectors. A one-vector encoder's is summed with its mirror image's, as University-1652 has it."""
    share = np.array_split(np.arange(len(pictures.positions)), ranks.count())[ranks.rank()].tolist()
    parts, done = [], 0
    for batch in in_batches(prefetched(pictures.picture, share), 256 if torch.cuda.is_available() else 16):
        rgb, mask = stacked(batch)
        with autocast(mixed):
            vectors = tile_vectors(tower(rgb, mask, target)[0])
            if tower.spec.grid == 1:
                vectors = (vectors + tile_vectors(tower(rgb.flip(2), mask.flip(2), target)[0])) / 2
                vectors = functional.normalize(vectors) if tower.spec.normalise else vectors
        parts.append(vectors)  # left on the device, which then works while the next batch is put together
        done += len(batch)
        progress(stage, done, len(share))
    return np.concatenate([part for each in ranks.from_all([part.cpu().numpy() for part in parts]) for part in each])
