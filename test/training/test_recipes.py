import json
import shutil
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoloc_ros.errors import InputError
from geoloc_ros.resources import resource
from geoloc_ros.retrieval.spec import read_checkpoint, shipped_checkpoint
from geoloc_ros.training.recipe import Recipe, load_recipe, recipe_names


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_trains_and_evaluates_on_university_1652(name, university, train, tmp_path):
    """The papers' architectures start from random weights here, on small pictures."""
    run = tmp_path / "run"
    for path in university.glob("*/*drone/*/image-01.jpeg"):
        path.unlink()
    small = {"schedule__epochs": 1, "schedule__batch": 4}
    if name.startswith("adapt"):
        train("adapt", university, "-o", run, *["--deep"] * (name == "adapt-deep"), **small)
    elif name == "flight":
        train("fit", name, university, "-o", run, **small)
    else:
        train("fit", name, university, "-o", run, encoder__pretrained=False, encoder__image_px=32, **small)
    results = json.loads((run / "results.json").read_text())["after"]
    assert [(each["task"], each["queries"], each["gallery"]) for each in results] == [
        ("drone → satellite", 3, 5),
        ("drone → satellite, no distractors", 3, 3),
        ("satellite → drone", 3, 5),
        ("satellite → drone, no distractors", 3, 3),
    ]
    assert all(each["recall"]["at_5"] == 1 and each["ms_per_query"] > 0 for each in results)
    trained = run / ("adapted.safetensors" if name.startswith("adapt") else "encoder.safetensors")
    assert read_checkpoint(trained)[1]["schedule"]["epochs"] == 1
    shutil.rmtree(run)  # up to 230 MB


def test_the_shipped_encoder_was_trained_by_the_flight_recipe():
    assert Recipe.model_validate(read_checkpoint(shipped_checkpoint())[1]) == load_recipe("flight")
    assert sum(path.stat().st_size for path in resource("models").iterdir()) <= 15e6


def test_the_manual_names_every_recipe_and_field():
    page = resource("docs", "training.md").read_text("utf-8")
    sections = {name: field.annotation.model_fields for name, field in Recipe.model_fields.items()}
    names = [*recipe_names(), *(f"{section}.{field}" for section in sections for field in sections[section])]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_recipes_are_listed_with_their_purpose(train):
    assert "cca-512       CCA at the data set's own 512 pixels." in train("recipes")


def test_a_file_changes_its_base_and_the_command_line_changes_the_file(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_bytes("base: cca\r\nschedule:\r\n  batch: 8\r\n  epochs: 2\r\n".encode("utf-8-sig"))
    recipe = load_recipe(str(path), ["schedule.epochs=3", "schedule.learning_rate=3e-4"])
    assert (recipe.schedule.batch, recipe.schedule.epochs, recipe.schedule.learning_rate) == (8, 3, 0.0003)
    assert recipe.loss == load_recipe("cca").loss


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("base: cca\nschedule: {epoch: 3}", "schedule.epoch: no such field"),
        ("base: cca\nloss: {name: dcl}", "only with a Euclidean triplet"),
        ("base: cca\nschedule: {batch: 8}\nschedule: {epochs: 2}", "schedule twice"),
        ("base: mine.yaml", "its own base"),
        ("base: cca\nencoder: {backbone: 'hf-hub:someone/model'}", "encoder.backbone"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: &a [1]\nb: *a", "alias"),
        ("- cca", "not a recipe"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_path(text, words, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=f"mine.yaml.*{words}"):
        load_recipe(str(tmp_path / "mine.yaml"))


@given(
    st.sampled_from(["", "loss.", "loss.name=", "schedule.epochs=", "views.height_m=", "x.y="]), st.text(max_size=12)
)
def test_any_override_gives_a_recipe_or_one_line(start, text):
    with suppress(InputError):
        assert load_recipe("cca", [start + text]).schedule.epochs >= 1
