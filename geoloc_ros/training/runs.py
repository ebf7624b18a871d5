"""A whole run in its folder: train, evaluate, and keep the checkpoint."""

import json
import math
import shutil
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from geoloc_ros.jobs import write_whole
from geoloc_ros.retrieval.encoder import Encoder, load_encoder, serialise
from geoloc_ros.training import ranks
from geoloc_ros.training.data import Dataset, Pairs
from geoloc_ros.training.describe import stacked
from geoloc_ros.training.evaluate import Result, evaluate
from geoloc_ros.training.feeds import FeatureFeed, PictureFeed
from geoloc_ros.training.recipe import Recipe
from geoloc_ros.training.state import claim
from geoloc_ros.training.trainer import Trainer
from geoloc_ros.training.workers import Progress, prefetched

CHECKPOINT, _WORK = "encoder.safetensors", "work"
_COLOUR_SAMPLES = 64


def _colour_target(encoder: Encoder, pairs: Pairs) -> torch.Tensor:
    """The statistics of a typical satellite picture of the training set."""
    indices = np.unique(np.linspace(0, len(pairs.positions) - 1, _COLOUR_SAMPLES).astype(int)).tolist()
    tiles = prefetched(lambda index: pairs.pair(index, np.random.default_rng(index))[1], indices)
    rgb, mask = stacked(tile for tile in tiles if tile.mask.any())
    return encoder.satellite.prepare(rgb, mask, encoder.colour_target)[1].mean(0)


def new_encoder(recipe: Recipe, pairs: Pairs, start: Path | None = None) -> Encoder:
    """As a run begins: seeded or as in `start`, and with the data's colours."""
    torch.manual_seed(recipe.schedule.seed)
    encoder = Encoder(recipe.encoder, download=start is None)
    if start:
        encoder.load_state_dict(load_encoder(start).state_dict())
    encoder.to(ranks.device()).train(False)
    encoder.colour_target.copy_(_colour_target(encoder, pairs))
    return encoder


def _fit(encoder: Encoder, recipe: Recipe, pairs: Pairs, folder: Path, progress: Progress) -> None:
    (folder / _WORK).mkdir(exist_ok=True)
    feed = PictureFeed(encoder, pairs, recipe)
    if recipe.encoder.frozen:
        feed = FeatureFeed(encoder, pairs, recipe, folder / _WORK / "features", progress)
    trainer = Trainer(feed)
    with ExitStack() as stack:
        writers: list[SummaryWriter] = []

        def report(loss: float) -> None:
            if ranks.rank() == 0:
                if not writers:  # only now is it known from which step a killed run's log is out of date
                    writers.append(stack.enter_context(SummaryWriter(str(folder / "log"), purge_step=trainer.step)))
                temperature = trainer.objective.criterion.log_temperature.exp().item()
                rate = trainer.optimiser.param_groups[0]["lr"]
                for name, value in {"loss": loss, "temperature": temperature, "learning_rate": rate}.items():
                    writers[0].add_scalar(f"training/{name}", value, trainer.step)
            progress(f"Training in batches of {trainer.batch}", trainer.step, trainer.steps)

        trainer.fit(folder / _WORK / "state.safetensors", report)


def _trained(encoder: Encoder, recipe: Recipe, pairs: Pairs, path: Path, folder: Path, progress: Progress) -> Encoder:
    """Train and save to `path`, unless an earlier call got that far."""
    if ranks.from_all(path.exists())[0]:
        encoder.load_state_dict(load_encoder(path).state_dict())
        return encoder
    _fit(encoder, recipe, pairs, folder, progress)
    ranks.barrier()
    if ranks.rank() == 0:
        write_whole(path, serialise(encoder.weights(), recipe.model_dump()))
        shutil.rmtree(folder / _WORK)
    return encoder


def _record(folder: Path, results: dict[str, list[Result]]) -> None:
    if ranks.rank() == 0:
        tables = {stage: [asdict(result) for result in each] for stage, each in results.items()}
        write_whole(folder / "results.json", json.dumps({"version": 1} | tables, indent=1).encode())
        with SummaryWriter(str(folder / "log"), filename_suffix=".results") as writer:
            for step, each in enumerate(results.values()):
                for result in each:
                    for name, value in asdict(result.recall).items():
                        writer.add_scalar(f"{result.task}/{name}", value, step)


def train(recipe: Recipe, data: Dataset, folder: Path, progress: Progress, start: Path | None = None) -> list[Result]:
    """Leaves `CHECKPOINT` in `folder`. The test is looked at once, after the last step."""
    encoder = new_encoder(recipe, data.training, start)
    claim(folder, recipe, data.training, start)
    _trained(encoder, recipe, data.training, folder / CHECKPOINT, folder, progress)
    results = evaluate(encoder, data.tasks, progress, recipe.schedule.mixed_precision)
    _record(folder, {"after": results})
    return results


def adapt(recipe: Recipe, data: Dataset, folder: Path, progress: Progress, start: Path) -> tuple[Result, Result, bool]:
    """Train on from `start`, and leave the better of the two as `CHECKPOINT` in `folder`.

    The new one must raise R@1 by more than its standard error. Views of one date are an easy test, and a smaller gain
    there can go with a loss on real ones. Returns the results before and after, and whether the new one was kept.
    """
    encoder, mixed = new_encoder(recipe, data.training, start), recipe.schedule.mixed_precision
    claim(folder, recipe, data.training, start)
    before = evaluate(encoder, data.tasks, progress, mixed)
    adapted = folder / "adapted.safetensors"
    after = evaluate(_trained(encoder, recipe, data.training, adapted, folder, progress), data.tasks, progress, mixed)
    old, new = before[0].recall.at_1, after[0].recall.at_1
    better = new - old > math.sqrt(old * (1 - old) / before[0].queries)
    if ranks.rank() == 0:
        write_whole(folder / CHECKPOINT, (adapted if better else start).read_bytes())
    _record(folder, {"before": before, "after": after})
    return before[0], after[0], better
