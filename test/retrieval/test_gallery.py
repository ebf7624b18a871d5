import subprocess
import sys

import cv2
import numpy as np
import pytest

from benchmarks import retrieval_places
from geoloc_ros.cache import cached
from geoloc_ros.errors import InputError
from geoloc_ros.retrieval import gallery as building
from geoloc_ros.retrieval import index
from geoloc_ros.retrieval.gallery import build_gallery
from geoloc_ros.retrieval.retriever import Retriever, distinct, lattice_nodes

PLACES = np.random.default_rng(1).uniform((-330, 70), (-70, 430), (16, 2))


def errors(retriever, ground, change=lambda rgb, mask: (rgb, mask)):
    return np.array([retriever.locate(*change(*ground.view(retriever, *at)), 1)[0][0] - at for at in PLACES])


def test_a_view_is_found_to_the_nearest_token_and_without_bias(retriever, ground):
    missed = errors(retriever, ground)
    assert np.abs(missed).max() < 0.45 * retriever.spacing_m
    assert np.abs(missed.mean(0)).max() < 3


def test_a_dark_grey_half_masked_view_is_found_whatever_lies_under_the_mask(retriever, ground):
    def change(rgb, mask, under=0):
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) // 2
        grey[:, :70], mask[:, :70] = under, False
        return grey, mask

    missed = errors(retriever, ground, change)
    assert (np.hypot(*missed.T) < retriever.spacing_m).mean() >= 0.8
    assert np.array_equal(missed, errors(retriever, ground, lambda *view: change(*view, 255)))


def test_answers_are_ranked_and_apart_and_an_empty_view_has_none(retriever, ground):
    rgb, mask = ground.view(retriever, -200, 250)
    places, scores = retriever.locate(rgb, mask, 10)
    apart = np.linalg.norm(places[:, None] - places, axis=2)[np.triu_indices(10, 1)]
    assert apart.min() >= 1.5 * retriever.spacing_m and (np.diff(scores) <= 0).all()
    assert len(retriever.locate(rgb, mask & False, 10)[0]) == 0
    assert np.isfinite(retriever.locate(rgb * 0, mask, 10)[1]).all()


def test_each_answer_is_the_best_place_that_is_one_and_a_half_spacings_from_all_better_ones():
    rng = np.random.default_rng(0)
    places, scores = rng.integers(-15, 15, (400, 2)) * 8.0 + (-20_003, 7), rng.random(400)
    expected = []
    for each in np.argsort(-scores):
        if all(np.hypot(*(places[each] - places[better])) >= 24 for better in expected):
            expected.append(each)
    for count in (0, 7, 400):
        assert distinct(lattice_nodes(places, 16), scores, count) == expected[:count]


def test_a_large_gallery_in_parts_files_and_4_bit_codes_finds_the_same(retriever, ground, tmp_path, monkeypatch):
    monkeypatch.setattr(building, "_PART_WINDOWS", 3)
    monkeypatch.setattr(building, "_FILE_TILES", 100)
    monkeypatch.setattr(index, "EXACT_TILES", 10)
    build_gallery(tmp_path, ground.grid, ground.read, 100)
    assert len(list(tmp_path.glob("*.faiss"))) > 1
    assert np.abs(errors(Retriever(tmp_path), ground)).max() < 0.55 * retriever.spacing_m


def test_the_backbone_runs_once_for_ten_tiles_or_more(ground, tmp_path, monkeypatch):
    passes = []

    def counted(rgb, mask, target):
        passes.append(1)
        return np.ones((10, 10, 32)), np.ones((2, 3))

    monkeypatch.setattr(building, "Runtime", lambda *_: counted)
    monkeypatch.setattr(building, "colour_statistics", lambda *_: np.ones((2, 3)))
    whole = ground.grid.window(0, 0, 1400, 1400)
    build_gallery(tmp_path, whole, lambda grid: (np.zeros((*grid.shape, 3)), np.ones(grid.shape, bool)), 100)
    assert len(np.load(tmp_path / "places.npy")) == 56 * 56 >= 10 * len(passes)


def test_masked_imagery_and_a_damaged_manifest_are_refused(ground, tmp_path):
    with pytest.raises(InputError, match="All of the imagery is masked"):
        build_gallery(tmp_path, ground.grid, lambda grid: (ground.read(grid)[0], np.zeros(grid.shape, bool)), 100)
    (tmp_path / "gallery.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="Build the map again"):
        Retriever(tmp_path)


def test_flight_on_a_cpu_imports_none_of_the_training_stack(gallery):
    script = """
import sys, pathlib, numpy
sys.modules.update(torch=None, timm=None, onnx=None, huggingface_hub=None)
from geoloc_ros.retrieval.retriever import Retriever
retriever = Retriever(pathlib.Path(sys.argv[1]))
view = numpy.ones((retriever.view_px,) * 2, numpy.uint8)
print(len(retriever.locate(view, view > 0, 3)[0]))
"""
    assert subprocess.check_output([sys.executable, "-c", script, gallery], text=True) == "3\n"


def test_the_cache_makes_an_entry_once_and_again_if_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert [cached("model", [b"a", b"b"], lambda made=made: made) for made in (b"1", b"2")] == [b"1", b"1"]
    (path,) = tmp_path.glob("*/*")
    path.write_bytes(path.read_bytes()[:-1])
    assert cached("model", [b"a", b"b"], lambda: b"3") == b"3"
    assert cached("model", [b"ab"], lambda: b"4") == b"4"


def test_the_shipped_encoder_places_real_frames(data, retriever, tmp_path):
    trial = retrieval_places.town(retriever.view_px)
    build_gallery(tmp_path, trial.grid, trial.read, trial.height_m)
    town = Retriever(tmp_path)
    assert retrieval_places.recalls(trial, [town.locate(*view, 10)[0] for view, _ in trial.views])[0] >= 0.92
