import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from geoloc_ros.errors import InputError
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.build import build_map
from geoloc_ros.maps.map import Map
from geoloc_ros.registration.network import DenseNetwork
from geoloc_ros.training import runs, trainer
from geoloc_ros.training.folders import open_folder
from geoloc_ros.training.recipe import load_recipe


def quiet(stage, done, total):
    pass


def weights(run):
    return (run / "encoder.safetensors").read_bytes()


def results(run):
    return json.loads((run / "results.json").read_text())


def losses(run):
    events = EventAccumulator(str(run / "log")).Reload().Scalars("training/loss")
    return sorted((event.step, event.value) for event in events)


def test_training_lowers_the_loss_and_evaluate_repeats_its_figures(tiny, paired, train, tmp_path):
    printed = train("fit", tiny, paired, "-o", tmp_path / "run", schedule__epochs=16, schedule__batch=8)
    steps, values = zip(*losses(tmp_path / "run"), strict=True)
    assert steps == tuple(range(1, 33))  # 8 of the 10 places, with 2 views each, in eights
    assert np.mean(values[-8:]) < np.mean(values[:4]) - 5
    again = train("evaluate", paired, "--encoder", tmp_path / "run" / "encoder.safetensors")
    assert [line.split()[:-1] for line in again.splitlines()] == [
        line.split()[:-1] for line in printed.splitlines()[:3]
    ]


def test_tiles_with_no_drone_view_are_distractors_and_never_queries(tiny, university, train, tmp_path):
    (university / "test" / "query_drone").rename(university / "test" / "drone")
    (university / "test" / "gallery_satellite").rename(university / "test" / "satellite")
    train("fit", tiny, university, "-o", tmp_path / "run")
    sizes = [(each["queries"], each["gallery"]) for each in results(tmp_path / "run")["after"]]
    assert sizes == [(6, 5), (6, 3), (3, 6)]


def test_a_seed_fixes_the_checkpoint(tiny, university, train, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train("fit", tiny, university, "-o", tmp_path / name, schedule__seed=seed)
    assert weights(tmp_path / "a") == weights(tmp_path / "b")
    heads = [load_file(tmp_path / name / "encoder.safetensors")["drone.head.weight"] for name in "ac"]
    assert not torch.equal(*heads)


class Stopped(BaseException):
    pass


def stop_after(step):
    def progress(stage, done, total):
        if stage.startswith("Training") and done == step:
            raise Stopped

    return progress


@pytest.mark.parametrize("model", ["encoder.backbone=test_vit", "encoder.backbone=test_resnet", "flight"])
def test_a_stopped_run_resumes_to_the_same_bytes(model, tiny, university, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "SAVE_EVERY_S", 0)
    mining = ["schedule.look_alikes=1", "schedule.epochs=3"]
    recipe = load_recipe(model, mining) if model == "flight" else load_recipe(str(tiny), [model, *mining])
    data = open_folder(university, recipe.encoder.image_px, quiet)
    runs.train(recipe, data, tmp_path / "whole", quiet)
    with pytest.raises(Stopped):
        runs.train(recipe, data, tmp_path / "parts", stop_after(3))  # in the middle of an epoch
    runs.train(recipe, data, tmp_path / "parts", stop_after(1))  # which it would meet by starting again
    assert weights(tmp_path / "parts") == weights(tmp_path / "whole")
    assert losses(tmp_path / "parts") == losses(tmp_path / "whole")


def test_an_altered_state_is_not_resumed(tiny, university, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "SAVE_EVERY_S", 0)
    arguments = load_recipe(str(tiny)), open_folder(university, 32, quiet), tmp_path / "run"
    with pytest.raises(Stopped):
        runs.train(*arguments, stop_after(1))
    state = tmp_path / "run" / "work" / "state.safetensors"
    content = bytearray(state.read_bytes())
    content[-99] ^= 1
    state.write_bytes(content)
    with pytest.raises(InputError, match=r"state\.safetensors is damaged"):
        runs.train(*arguments, quiet)


def test_two_ranks_give_the_loss_and_gradients_of_one_process(tiny, university, tmp_path):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    script = [Path(__file__).with_name("two_ranks.py"), tiny, university, tmp_path]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([*torchrun, f"--master-port={port}", *script], check=True, env=environment, timeout=600)
    # Rounding can switch a ReLU that stands at 0, which moves the gradients before it.
    for model, share in {"test_vit": 1e-3, "test_efficientnet": 1e-3, "test_resnet": 2e-2}.items():
        alone = load_file(tmp_path / f"{model}-alone-0")
        assert alone["encoder.drone.head.weight"].abs().max() > 1e-3
        for rank in (0, 1):
            joined = load_file(tmp_path / f"{model}-joined-{rank}")
            assert joined["loss"].item() == pytest.approx(alone["loss"].item(), abs=1e-4)
            assert [
                name for name, ours in alone.items() if (joined[name] - ours).norm() > share * ours.norm() + 1e-4
            ] == []
    assert [each["queries"] for each in results(tmp_path / "run")["after"]] == [6, 6, 3, 3]


def test_a_two_tower_checkpoint_from_two_dates_builds_a_map_that_finds_a_view(tiny, imagery, train, tmp_path):
    dates = imagery("2019.tif"), imagery("2022.tif", gain=0.8)
    cca = {"encoder__shared": False, "encoder__normalise": False, "encoder__colour_transfer": "drone"}
    train("fit", tiny, *dates, "-o", tmp_path / "run", loss__name="soft_triplet", schedule__learning_rate=1e-5, **cca)
    trained = load_file(tmp_path / "run" / "encoder.safetensors")
    assert not torch.equal(trained["drone.head.weight"], trained["satellite.head.weight"])
    build_map(dates[:1], tmp_path / "map", encoder=tmp_path / "run" / "encoder.safetensors")
    area = Map.open(tmp_path / "map")
    retriever = area.retriever
    tiles = np.load(next((tmp_path / "map").glob("*/gallery/places.npy")))
    place = tiles[np.hypot(*(tiles - (0, 90)).T).argmin()]
    found, _ = retriever.locate(*area.read(Grid.around(*place, retriever.view_gsd_m, 32, 32)), 3)
    assert np.hypot(*(found - place).T).min() < 1


@pytest.mark.parametrize(("epochs", "rate", "kept"), [(1, 1e-12, False), (12, 1e-3, True)])
def test_adapt_keeps_the_better_encoder(epochs, rate, kept, tiny, imagery, train, tmp_path, monkeypatch):
    # So small a model cannot learn seasons, and whether it gained on them would be chance.
    monkeypatch.setattr("geoloc_ros.training.rendered.another_season", lambda rgb, _: rgb)
    area, run = imagery(), tmp_path / "run"
    train(
        "fit",
        tiny,
        area,
        "-o",
        tmp_path / "start",
        schedule__epochs=1,
        schedule__learning_rate=1e-9,
        encoder__grid=2,
        encoder__image_px=80,
        encoder__depth=1,
    )
    changes = {"views__pairs": 48, "views__held_out": 30, "schedule__batch": 16, "augment__seasons": False}
    start = tmp_path / "start" / "encoder.safetensors"
    printed = train(
        "adapt", area, "-o", run, "--encoder", start, schedule__epochs=epochs, schedule__learning_rate=rate, **changes
    )
    before, after = (results(run)[stage][0]["recall"]["at_1"] for stage in ("before", "after"))
    assert (after > before) == kept
    assert weights(run) == (run / "adapted.safetensors" if kept else start).read_bytes()
    assert f"{100 * before:.2f}" in printed and f"--encoder {run / 'encoder.safetensors'}" in printed


def test_attention_is_drawn_beside_the_picture(university, train, tmp_path):
    image = university / "train" / "drone" / "0000" / "image-00.jpeg"
    train("attention", image, "-o", tmp_path / "new" / "look.png")
    original, heat = np.hsplit(cv2.imread(str(tmp_path / "new" / "look.png")).astype(int), 2)
    assert np.abs(original - cv2.resize(cv2.imread(str(image)), original.shape[:2])).mean() < 3
    assert np.abs(heat - original).mean() > 20
    with pytest.raises(InputError, match="exists already"):
        train("attention", image, "-o", tmp_path / "new" / "look.png")


def test_dense_writes_weights_that_registration_loads(data, train, tmp_path):
    assert "Step 1 of 1: held-out loss" in train("dense", data, "-o", tmp_path / "dense.safetensors", "--steps", 1)
    assert not DenseNetwork().load_state_dict(load_file(tmp_path / "dense.safetensors")).missing_keys


def test_help_and_recipe_errors_need_no_torch():
    script = "import sys; sys.modules['torch'] = None; from geoloc_ros.cli.train import main; main()"
    helped = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True)
    assert "adapt" in helped.stdout
    words = ["fit", "cca", "data", "-o", "run", "--set", "loss.alfa=3"]
    refused = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert refused.returncode == 1
    assert refused.stderr.startswith("error: Recipe cca: loss.alfa: no such field") and refused.stderr.count("\n") == 1


def _empty(path):
    shutil.rmtree(path)
    path.mkdir()


@pytest.mark.parametrize(
    ("name", "spoil", "words"),
    [
        ("train/drone/0002", _empty, "0002 is a class with no images"),
        ("train/drone/0001/image-01.jpeg", lambda path: path.write_text("<html>"), "image-01.jpeg cannot be read"),
        ("test/gallery_drone/0008/image-00.jpeg", lambda path: os.truncate(path, 900), "image-00.jpeg cannot be read"),
        ("train/satellite/0003", shutil.rmtree, "class 0003, which .*satellite lacks"),
        ("test/gallery_satellite", shutil.rmtree, "gallery_satellite is missing"),
    ],
)
def test_bad_data_is_named_before_training(name, spoil, words, tiny, university, train, tmp_path):
    spoil(university / name)
    with pytest.raises(InputError, match=words):
        train("fit", tiny, university, "-o", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_other_mistakes_are_named_and_lose_nothing(tiny, university, imagery, train, tmp_path):
    run = tmp_path / "run"
    train("fit", tiny, university, "-o", run)
    first = weights(run)
    for words, message in [
        (("fit", "cca", university, "-o", tmp_path / "b", "--encoder", run / runs.CHECKPOINT), "is of another model"),
        (("fit", tiny, university, "-o", run, "--set", "schedule.epochs=2"), "holds a run with another recipe"),
        (("fit", tiny, university, "-o", university), "holds other files"),
        (("fit", tiny, university, "-o", tmp_path / "b", "--set", "encoder.backbone=vgg"), "timm has no model"),
        (("fit", tiny, imagery(columns=200), "-o", tmp_path / "b"), "too small to train on"),
        (("fit", tiny, tmp_path / "nothing", "-o", tmp_path / "b"), "no file or folder"),
        (("dense", university, "-o", tmp_path / "b"), "naip-years.* is missing"),
    ]:
        with pytest.raises(InputError, match=message):
            train(*words)
    assert weights(run) == first and not (tmp_path / "b").exists()


def test_pictures_as_users_save_them_are_read_alike(paired):
    clean = open_folder(paired, 32, quiet).training
    expected = clean.pair(0, np.random.default_rng(0))[1].rgb
    for folder in list((paired / "satellite").iterdir()):  # one RGBA file for each class, in place of a folder
        image = cv2.imread(str(folder / "image-00.jpeg"))
        cv2.imwrite(str(folder.with_suffix(".PNG")), np.dstack([image, np.full(image.shape[:2], 255, np.uint8)]))
        shutil.rmtree(folder)
    for litter in ("drone/.DS_Store", "drone/0000/Thumbs.db", "drone/0000/._image-00.jpeg"):
        (paired / litter).write_text("litter")
    saved = open_folder(paired, 32, quiet).training
    assert np.array_equal(saved.positions, clean.positions)
    assert np.abs(saved.pair(0, np.random.default_rng(0))[1].rgb.astype(int) - expected).mean() < 2
