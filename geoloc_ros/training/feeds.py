"""Feeds training pairs to the encoder: as pictures, or as what a frozen backbone has made of them once."""

import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from geoloc_ros.arrays import Array
from geoloc_ros.jobs import make_files
from geoloc_ros.retrieval.encoder import Encoder, Tower
from geoloc_ros.training import ranks
from geoloc_ros.training.augment import augmented
from geoloc_ros.training.data import Pairs, Picture
from geoloc_ros.training.describe import Batch, autocast, in_batches, loaded
from geoloc_ros.training.recipe import Recipe
from geoloc_ros.training.workers import Progress

_FILE_PAIRS = 256
_PASS_PAIRS = 8  # small batches stay in a CPU's cache


class PictureFeed:
    """Each pair is augmented afresh in each epoch, by a generator of its own, whichever rank or worker makes it."""

    def __init__(self, encoder: Encoder, pairs: Pairs, recipe: Recipe) -> None:
        self.encoder, self.pairs, self.recipe = encoder, pairs, recipe

    def _pair(self, epoch: int, index: int) -> tuple[Picture, Picture]:
        rng = np.random.default_rng([self.recipe.schedule.seed, epoch, index])
        return augmented(*self.pairs.pair(index, rng), self.recipe.augment, rng)

    def batches(self, plan: list[list[int]], epoch: int) -> Iterator[Batch]:
        return loaded(partial(self._pair, epoch), plan, self.pairs.forkable)

    def features(self, tower: Tower, inputs: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """One side of a batch → the backbone's features, and the tokens' shares."""
        target = self.encoder.colour_target
        if amount := self.recipe.augment.colour_target:
            shift, stretch = amount * torch.randn(2, 3).to(target.device)
            target = torch.stack([target[0] + 2 * shift * target[1], target[1] * stretch.exp()])
        return tower.features(tower.prepare(inputs, mask, target)[0]), tower.shares(mask)


class FeatureFeed(PictureFeed):
    """The first epoch's pairs, kept in `folder` after one pass of the frozen backbone, serve every epoch."""

    def __init__(self, encoder: Encoder, pairs: Pairs, recipe: Recipe, folder: Path, progress: Progress) -> None:
        super().__init__(encoder, pairs, recipe)
        folder.mkdir(exist_ok=True)
        chunks = in_batches(range(len(pairs.positions)), _FILE_PAIRS)
        jobs = {folder / f"{number}.npy": partial(self._encode, chunk) for number, chunk in enumerate(chunks)}
        make_files(jobs, partial(progress, "Running the backbone"))
        ranks.barrier()
        self._files = [np.load(path, mmap_mode="r") for path in jobs]

    @torch.no_grad()
    def _encode(self, indices: list[int]) -> bytes:
        """(pairs, 2, T, T, C + 1) float16: each token's features, and then its share."""
        torch.manual_seed(self.recipe.schedule.seed + indices[0])
        rows = []
        with autocast(self.recipe.schedule.mixed_precision):
            plan = list(in_batches(indices, 64 if torch.cuda.is_available() else _PASS_PAIRS))
            for batch in loaded(partial(self._pair, 0), plan, forkable=False):  # too little work to fork for
                towers = zip((self.encoder.drone, self.encoder.satellite), batch, strict=True)
                sides = [PictureFeed.features(self, tower, *side) for tower, side in towers]
                tokens = [
                    torch.cat([part.reshape(len(part), -1, *s.shape[2:]) for part in (f, s)], 1) for f, s in sides
                ]
                rows.append(torch.stack(tokens, 1).permute(0, 1, 3, 4, 2).half().cpu())
        file = io.BytesIO()
        np.save(file, torch.cat(rows).contiguous().numpy())
        return file.getvalue()

    def _row(self, index: int) -> Array:
        return np.asarray(self._files[index // _FILE_PAIRS][index % _FILE_PAIRS])

    def batches(self, plan: list[list[int]], epoch: int) -> Iterator[Batch]:
        for indices in plan:
            rows = torch.from_numpy(np.stack([self._row(index) for index in indices], 1)).to(ranks.device())
            yield [(side[..., :-1].float().permute(0, 3, 1, 2), side[:, None, :, :, -1].float()) for side in rows]

    def features(self, tower: Tower, inputs: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return inputs if tower.spec.grid > 1 else inputs.flatten(1), mask
