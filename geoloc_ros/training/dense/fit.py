"""The dense network's loss and training loop."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from geoloc_ros.registration.features import CHANNELS, STRIDE
from geoloc_ros.registration.network import DenseNetwork
from geoloc_ros.training import ranks
from geoloc_ros.training.dense.pairs import VIEW_PX, Place, draw_pair
from geoloc_ros.training.describe import half_type
from geoloc_ros.training.workers import in_processes

_PATCH = 8  # cells
_SIDE = VIEW_PX // STRIDE // _PATCH
_LABEL_SIGMA_CELLS = 0.7  # dates are aligned no better than this
_CHECKS, _CHECK_PAIRS = 20, 16  # the held-out batches, which are the same for every run


@dataclass(frozen=True)
class Source:
    """Places of one kind, and the weight with which batches draw from them."""

    places: list[Place]
    weight: float


def _batch(sources: list[Source], size: int, rng: np.random.Generator, augment: bool) -> list[Tensor]:
    weights = np.array([source.weight for source in sources])
    kinds = [sources[i].places for i in rng.choice(len(sources), size, p=weights / weights.sum())]
    pairs = [draw_pair(places[rng.integers(len(places))], rng, augment) for places in kinds]
    return [torch.from_numpy(np.stack(part)).float() for part in zip(*pairs, strict=True)]


def _surfaces(windows: Tensor, views: Tensor) -> Tensor:
    """Correlation of each patch of each view over its window: (B, _SIDE, _SIDE, rows, columns)."""
    count = len(views)
    patches = views.reshape(count, CHANNELS, _SIDE, _PATCH, _SIDE, _PATCH).permute(0, 2, 4, 1, 3, 5)
    kernels = patches.reshape(-1, CHANNELS, _PATCH, _PATCH)
    scores = functional.conv2d(windows.reshape(1, -1, *windows.shape[2:]), kernels, groups=count)
    return scores.reshape(count, _SIDE, _SIDE, *scores.shape[2:]) / _PATCH**2


def _log_probability(scores: Tensor, others: Tensor, truth: Tensor) -> Tensor:
    """Of the softmax's mass near `truth` (..., 2), among `scores` (..., rows, columns) and a stranger's `others`."""
    rows, columns = (torch.arange(size, device=scores.device) for size in scores.shape[-2:])
    miss = (columns - truth[..., 0, None, None]) ** 2 + (rows[:, None] - truth[..., 1, None, None]) ** 2
    near = (scores - miss / (2 * _LABEL_SIGMA_CELLS**2)).clamp(min=-40).logsumexp((-2, -1))
    return near - torch.logaddexp(scores.logsumexp((-2, -1)), others.logsumexp((-2, -1)))


def _quads(surfaces: Tensor) -> Tensor:
    """The surfaces of 2 x 2 patches taken together."""
    near, far = slice(None, -_PATCH), slice(_PATCH, None)
    return sum(surfaces[:, y::2, x::2, (near, far)[y], (near, far)[x]] for y in (0, 1) for x in (0, 1)) / 4  # type: ignore[return-value]


class Objective(nn.Module):
    """Cross-entropy of finding patches of two sizes, in their own window and a stranger's."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.log_gain = nn.Parameter(torch.tensor([2.5, 3.2]))

    def forward(self, windows: Tensor, views: Tensor, corner: Tensor) -> Tensor:
        # float16 would need its loss scaled, and a CUDA graph cannot hold the cache.
        fast = half_type() == torch.bfloat16
        with torch.autocast(windows.device.type, torch.bfloat16, enabled=fast, cache_enabled=False):
            windows, views = self.network(windows[:, None]), self.network(views[:, None])
            own, other = _surfaces(windows, views).float(), _surfaces(windows.roll(1, 0), views).float()
        steps = torch.arange(_SIDE, device=corner.device) * _PATCH
        truth = corner[:, None, None] + torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)
        small, large = self.log_gain.exp()
        patches = _log_probability(own * small, other * small, truth)
        quads = _log_probability(_quads(own) * large, _quads(other) * large, truth[:, ::2, ::2])
        return -(patches.mean() + quads.mean()) / 2


def _on_device(batch: list[Tensor]) -> tuple[Tensor, ...]:
    return tuple(part.to(ranks.device(), non_blocking=True) for part in batch)


def fit(
    sources: list[Source], held_out: list[Source], steps: int, batch: int, learning_rate: float, seed: int
) -> Iterator[tuple[int, float, DenseNetwork]]:
    """Train, and yield the step, the loss on `held_out` and the network, twenty times along the way.

    Each batch is seeded by its step, so the result does not depend on the number of workers.
    """

    def draw(step: int) -> list[Tensor]:
        return _batch(sources, batch, np.random.default_rng([seed, step]), augment=True)

    torch.manual_seed(seed)
    checks = [_on_device(_batch(held_out, _CHECK_PAIRS, np.random.default_rng(i), False)) for i in range(_CHECKS)]
    network = DenseNetwork()
    objective = Objective(network).to(ranks.device(), memory_format=torch.channels_last)
    groups = [{"params": network.parameters()}, {"params": [objective.log_gain], "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=steps, pct_start=0.04)
    example = _on_device(draw(0))
    batches = in_processes(draw, range(1, steps + 1), sum(part.nbytes for part in example))
    with torch.backends.cudnn.flags(enabled=True, deterministic=True), warnings.catch_warnings():
        if torch.cuda.is_available():  # the network is so small that launching its kernels would be most of a step
            warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")  # torch's own capture causes that
            torch.cuda.make_graphed_callables(objective, example)
        for step, pairs in enumerate(batches, 1):
            optimiser.zero_grad()
            objective(*_on_device(pairs)).backward()
            optimiser.step()
            schedule.step()
            if step % max(steps // 20, 1) == 0 or step == steps:
                with torch.no_grad():
                    held_out_loss = float(np.mean([objective.eval()(*check).item() for check in checks]))
                yield step, held_out_loss, network
                objective.train()
