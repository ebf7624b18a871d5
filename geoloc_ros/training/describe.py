"""Runs a tower over many pictures, in batches, on all ranks."""

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from geoloc_ros.training.workers import Progress, in_processes, prefetched, processes

Batch = list[tuple[Tensor, Tensor]]  # each side's inputs, with their mask
_FEWEST_PROCESSES = 4  # with fewer, threads on all cores are used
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


def _stack(pictures: Iterable[Picture]) -> list[Tensor]:
    return [torch.from_numpy(np.stack(part)) for part in zip(*pictures, strict=True)]


def _on_device(rgb: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    return rgb.to(ranks.device(), non_blocking=True), mask.to(ranks.device(), non_blocking=True)


def stacked(pictures: Iterable[Picture]) -> tuple[Tensor, Tensor]:
    """Their pixels and masks on the device, still as bytes."""
    return _on_device(*_stack(pictures))


def loaded(make: Callable[[int], Sequence[Picture]], plan: list[list[int]], forkable: bool) -> Iterator[Batch]:
    """For each row of indices in `plan`, the pictures that `make` gives for them, with each side `stacked`."""

    def sides(rows: Iterable[Sequence[Picture]]) -> list[list[Tensor]]:
        return [_stack(side) for side in zip(*rows, strict=True)]

    batch_bytes = 0
    if forkable and plan and torch.cuda.is_available():
        batch_bytes = len(plan[0]) * sum(part.nbytes for picture in make(plan[0][0]) for part in picture)
    if batch_bytes and processes(batch_bytes) >= _FEWEST_PROCESSES:
        batches = in_processes(lambda indices: sides(map(make, indices)), plan, batch_bytes)
    else:
        rows = prefetched(make, itertools.chain.from_iterable(plan))
        batches = (sides(itertools.islice(rows, len(indices))) for indices in plan)
    return ([_on_device(*side) for side in batch] for batch in batches)


def tile_vectors(cells: Tensor) -> Tensor:
    """(B, N, N, D) cells → (B, width), as the gallery holds them."""
    return cells[:, ::2, ::2].flatten(1)


@torch.no_grad()
def describe(tower: Tower, target: Tensor, pictures: Pictures, progress: Progress, stage: str, mixed: bool) -> Array:
    """(N, width) vectors. A one-vector encoder's is summed with its mirror image's, as University-1652 has it."""
    share = np.array_split(np.arange(len(pictures.positions)), ranks.count())[ranks.rank()].tolist()
    parts, done = [], 0
    if mixed and torch.cuda.is_available():  # autocast keeps much in float32, and memory traffic is the limit here
        tower, mixed = copy.deepcopy(tower).in_precision(half_type()), False
    plan = list(in_batches(share, 256 if torch.cuda.is_available() else 16))
    for ((rgb, mask),) in loaded(lambda index: [pictures.picture(index)], plan, pictures.forkable):
        with autocast(mixed):
            vectors = tile_vectors(tower(rgb, mask, target)[0])
            if tower.spec.grid == 1:
                vectors = (vectors + tile_vectors(tower(rgb.flip(2), mask.flip(2), target)[0])) / 2
                vectors = functional.normalize(vectors) if tower.spec.normalise else vectors
        parts.append(vectors)  # left on the device, which then works while the next batch is put together
        done += len(rgb)
        progress(stage, done, len(share))
    return np.concatenate([part for each in ranks.from_all([part.cpu().numpy() for part in parts]) for part in each])
