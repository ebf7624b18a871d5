"""The training loop."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.training import ranks
from geoloc_ros.training.batches import NEGATIVE_FROM, deal, with_look_alikes
from geoloc_ros.training.data import apart
from geoloc_ros.training.describe import Batch, autocast, half_type, in_batches, tile_vectors
from geoloc_ros.training.feeds import PictureFeed
from geoloc_ros.training.losses import Criterion
from geoloc_ros.training.state import load_state, optimiser_state, restore_optimiser, save_state

SAVE_EVERY_S = 60.0


class Objective(nn.Module):
    """This rank's part of a batch → the loss of the whole batch."""

    def __init__(self, feed: PictureFeed) -> None:
        super().__init__()
        self.feed, self.encoder, self.criterion = feed, feed.encoder, Criterion(feed.recipe.loss)

    def cells(self, batch: Batch, side: int) -> Tensor:
        tower = (self.encoder.drone, self.encoder.satellite)[side]
        with autocast(self.feed.recipe.schedule.mixed_precision):
            return tower.cells(*self.feed.features(tower, *batch[side]))

    def forward(self, batch: Batch, negative: Tensor) -> Tensor:
        drone, satellite = (ranks.gathered(self.cells(batch, side)).flatten(1, 2).transpose(0, 1) for side in (0, 1))
        seen = (drone.norm(dim=2) * satellite.norm(dim=2)).detach()
        return self.criterion(drone, satellite, negative, seen if self.encoder.spec.grid > 1 else torch.ones_like(seen))


class Trainer:
    """Every random draw is seeded by its step or its pair, so the weights and the moments are all there is to save."""

    def __init__(self, feed: PictureFeed) -> None:
        self.feed, self.schedule, self.positions = feed, feed.recipe.schedule, feed.pairs.positions
        self.classes = np.unique(self.positions, axis=0, return_inverse=True)[1].ravel()
        self.batch = min(self.schedule.batch, int(self.classes.max()) + 1) // ranks.count() * ranks.count()
        if self.batch < 2:
            raise InputError(f"A batch cannot be shared among {ranks.count()} processes. Start fewer.")
        self.epoch_steps = len(self.positions) // self.batch
        self.steps, self.step = self.epoch_steps * self.schedule.epochs, 0
        self.plan: Array = np.zeros((0, self.batch), int)
        self.objective = Objective(feed).to(ranks.device())
        self.model = ranks.parallel(self.objective)
        learned = [parameter for parameter in self.objective.parameters() if parameter.requires_grad]
        groups = [
            {"params": [each for each in learned if each.ndim > 1], "weight_decay": self.schedule.weight_decay},
            {"params": [each for each in learned if each.ndim <= 1], "weight_decay": 0},
        ]
        self.optimiser = torch.optim.AdamW(groups, fused=True)
        scaled = self.schedule.mixed_precision and half_type() == torch.float16
        self.scaler = torch.amp.GradScaler(enabled=scaled)

    def learning_rate(self) -> float:
        warm_steps = self.schedule.warm_up * self.steps
        if self.step < warm_steps:
            return self.schedule.learning_rate * min((self.step + 1) / warm_steps, 1)
        share = (self.step - warm_steps) / (self.steps - warm_steps) if self.schedule.cosine else 0
        return self.schedule.learning_rate * (1 + math.cos(math.pi * share)) / 2

    @torch.no_grad()
    def _tile_vectors(self, epoch: int) -> Array:
        self.objective.train(False)
        share = np.array_split(np.arange(len(self.positions)), ranks.count())[ranks.rank()].tolist()
        batches = self.feed.batches(list(in_batches(share, self.batch // ranks.count())), epoch)
        parts = [tile_vectors(self.objective.cells(batch, 1)).half().cpu().numpy() for batch in batches]
        return np.concatenate(ranks.from_all(np.concatenate(parts)))

    def _plan(self, epoch: int) -> Array:
        order = np.random.default_rng([self.schedule.seed, epoch]).permutation(len(self.positions))
        if self.schedule.look_alikes:
            torch.manual_seed(self.schedule.seed + epoch)
            order = with_look_alikes(order, self.positions, self._tile_vectors(epoch), self.schedule.look_alikes)
        return np.asarray(ranks.from_all(deal(order, self.classes, self.batch))[0])

    def _learn(self, batch: Batch, indices: Array) -> float:
        torch.manual_seed(self.schedule.seed * 1_000_003 + self.step)
        for group in self.optimiser.param_groups:
            group["lr"] = self.learning_rate()
        negative = torch.from_numpy(apart(self.positions[indices], self.positions[indices]) >= NEGATIVE_FROM)
        self.optimiser.zero_grad()
        loss = self.model(batch, negative.to(ranks.device()))
        if not loss.isfinite():
            raise InputError(f"The loss is {loss.item()} at step {self.step}. Lower schedule.learning_rate.")
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return float(loss.item())

    def fit(self, state: Path, report: Callable[[float], None]) -> None:
        """Train to the last step, from the file `state` if it exists. `report` is given each step's loss."""
        if state.exists():
            self._restore(state)
        saved_s = time.monotonic()
        while self.step < self.steps:
            epoch, done = divmod(self.step, self.epoch_steps)
            if done == 0:
                self.plan = self._plan(epoch)
            plan = self.plan[done:]
            self.objective.train()
            batches = self.feed.batches(np.split(plan, ranks.count(), axis=1)[ranks.rank()].tolist(), epoch)
            for indices, batch in zip(plan, batches, strict=True):
                loss = self._learn(batch, indices)
                self.step += 1
                if ranks.rank() == 0 and time.monotonic() - saved_s >= SAVE_EVERY_S:
                    self._save(state)
                    saved_s = time.monotonic()
                report(loss)

    def _save(self, path: Path) -> None:
        scaler = self.scaler.state_dict()
        state = {
            "encoder": self.feed.encoder.weights(),
            "criterion": self.objective.criterion.state_dict(),
            "optimiser": optimiser_state(self.optimiser),
            "scaler": {name: torch.from_numpy(np.array(value)) for name, value in scaler.items()},
            "run": {"step": torch.tensor(self.step), "plan": torch.from_numpy(self.plan)},
        }
        save_state(path, state)

    def _restore(self, path: Path) -> None:
        state = load_state(path)
        self.feed.encoder.set_weights(state["encoder"], path)
        self.objective.criterion.load_state_dict(state["criterion"])
        restore_optimiser(self.optimiser, state["optimiser"])
        if state["scaler"]:
            self.scaler.load_state_dict({name: value.item() for name, value in state["scaler"].items()})
        self.step, self.plan = int(state["run"]["step"]), state["run"]["plan"].numpy()
        if self.plan.shape[1] != self.batch:
            raise InputError(f"{path} was trained on another number of processes. Start as many as before.")
