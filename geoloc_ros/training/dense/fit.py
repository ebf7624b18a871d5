"""The dense network's loss and training loop."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from geoloc_ros.registration.features import CHANNELS, STRIDE
from geoloc_ros.registration.network import DenseNetwork
from geoloc_ros.training.dense.pairs import VIEW_PX, Place, draw_pair

_PATCH = 8  # cells
_SIDE = VIEW_PX // STRIDE // _PATCH
_LABEL_SIGMA_CELLS = 0.7  # dates are aligned no better than this
_BATCH = 16


@dataclass(frozen=True)
class Source:
    """Places of one kind, and the weight with which batches draw from them."""

    places: list[Place]
    weight: float


def _batch(sources: list[Source], rng: np.random.Generator, augment: bool) -> list[Tensor]:
    weights = np.array([source.weight for source in sources])
    kinds = [sources[i].places for i in rng.choice(len(sources), _BATCH, p=weights / weights.sum())]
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
    rows, columns = (torch.arange(size) for size in scores.shape[-2:])
    miss = (columns - truth[..., 0, None, None]) ** 2 + (rows[:, None] - truth[..., 1, None, None]) ** 2
    near = (scores - miss / (2 * _LABEL_SIGMA_CELLS**2)).clamp(min=-40).logsumexp((-2, -1))
    return near - torch.logaddexp(scores.logsumexp((-2, -1)), others.logsumexp((-2, -1)))


def _quads(surfaces: Tensor) -> Tensor:
    """The surfaces of 2 x 2 patches taken together."""
    near, far = slice(None, -_PATCH), slice(_PATCH, None)
    return sum(surfaces[:, y::2, x::2, (near, far)[y], (near, far)[x]] for y in (0, 1) for x in (0, 1)) / 4  # type: ignore[return-value]


def loss(network: DenseNetwork, batch: list[Tensor], log_gain: Tensor) -> Tensor:
    """Cross-entropy of finding patches of two sizes, in their own window and a stranger's."""
    windows, views, corner = batch
    fast = torch.cpu._is_avx512_bf16_supported()
    with torch.autocast("cpu", torch.bfloat16, enabled=fast):
        windows, views = network(windows[:, None]), network(views[:, None])
        own, other = _surfaces(windows, views).float(), _surfaces(windows.roll(1, 0), views).float()
    steps = torch.arange(_SIDE) * _PATCH
    truth = corner[:, None, None] + torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)
    small, large = log_gain.exp()
    patches = _log_probability(own * small, other * small, truth)
    quads = _log_probability(_quads(own) * large, _quads(other) * large, truth[:, ::2, ::2])
    return -(patches.mean() + quads.mean()) / 2


def fit(
    sources: list[Source], held_out: list[Source], steps: int, seed: int
) -> Iterator[tuple[int, float, DenseNetwork]]:
    """Train, and yield the step, the loss on `held_out` and the network, twenty times along the way."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    checks = [_batch(held_out, np.random.default_rng(i), augment=False) for i in range(20)]
    network = DenseNetwork().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    log_gain = torch.tensor([2.5, 3.2], requires_grad=True)
    optimiser = torch.optim.AdamW([{"params": network.parameters()}, {"params": [log_gain], "weight_decay": 0}])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=steps, pct_start=0.04)
    for step in range(1, steps + 1):
        optimiser.zero_grad()
        loss(network.train(), _batch(sources, rng, augment=True), log_gain).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        if step % max(steps // 20, 1) == 0 or step == steps:
            with torch.no_grad():
                held_out_loss = float(np.mean([loss(network.eval(), check, log_gain) for check in checks]))
            yield step, held_out_loss, network
