"""Run by torchrun: saves one step's loss and gradients, alone and then joined, and finishes a whole run."""

import os
import sys
from pathlib import Path

from safetensors.torch import save_file
from torch import tensor

from geoloc_ros.training import ranks, runs
from geoloc_ros.training.feeds import PictureFeed
from geoloc_ros.training.folders import open_folder
from geoloc_ros.training.recipe import load_recipe
from geoloc_ros.training.trainer import Trainer

MODELS = ("test_vit", "test_resnet", "test_efficientnet")  # the last two have batch statistics to share
tiny, university, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
data = open_folder(university, 64, lambda *_: None)
common = ["schedule.mixed_precision=false", "encoder.image_px=64", "schedule.look_alikes=1"]


def first_step(model, how):
    recipe = load_recipe(tiny, [f"encoder.backbone={model}", *common])
    trainer = Trainer(PictureFeed(runs.new_encoder(recipe, data.training), data.training, recipe))

    def keep(loss):
        if trainer.step == 1:
            values = {name: each.grad for name, each in trainer.objective.named_parameters()}
            save_file(values | {"loss": tensor(loss)}, out / f"{model}-{how}-{os.environ['RANK']}")
            trainer.steps = 1

    trainer.fit(out / "no-state", keep)


for model in MODELS:
    first_step(model, "alone")
with ranks.joined():
    for model in MODELS:
        first_step(model, "joined")
    runs.train(load_recipe(tiny, common), data, out / "run", lambda *_: None)
