import json
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geoloc_ros.errors import InputError
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.imagery import open_imagery
from geoloc_ros.maps.manifest import MANIFEST, read_manifest
from geoloc_ros.maps.map import Map


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built.path, tmp_path / "copy")


@pytest.mark.parametrize("level", range(5))
def test_every_level_lies_within_a_tenth_of_a_pixel(built, ground, level):
    grid = built.grid.coarser(2**level).window(256 >> level, 256 >> level, 640 >> level, 640 >> level)
    assert ground.offset_px(built, grid, fine=2**level) < 0.1


@pytest.mark.parametrize(("gsd_m", "side"), [(0.2, 200), (0.5, 200), (1.37, 100), (11, 36), (19, 22)])
def test_any_grid_lies_within_a_tenth_of_a_pixel(built, ground, gsd_m, side):
    assert ground.offset_px(built, Grid.around(-31.1, 29.7, gsd_m, side, side), fine=int(gsd_m * 2) + 1) < 0.1


@pytest.mark.parametrize("level", [0, 2])
def test_features_are_those_of_the_whole_image_with_no_seams(built, orthophoto, level):
    rgb, mask = open_imagery([orthophoto]).read(built.grid)
    if level:
        rgb, mask = (
            cv2.resize(image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA) for image in (rgb, mask * 1.0)
        )
    expected = built.describe(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), mask > 0.5)
    inside = np.s_[(100 >> level) + 20 : -30, 30:-30]
    error = np.abs(built.features(level, 0, 0, *expected.shape[:2]) - expected)[inside]
    assert error.mean() < 0.01
    assert error.max() < 0.06


def test_features_and_pixels_are_zero_where_there_is_no_imagery(built):
    rgb, mask = built.read(built.grid.window(-100, -100, 400, 400))
    cells = built.features(0, -50, -50, 200, 200)
    assert not mask[160:195, 160:195].any()
    assert not rgb[~mask].any()
    assert np.array_equal(cells.any(-1), mask[::2, ::2])
    assert cells.dtype == np.float32
    assert not built.features(4, 10**9, -(10**9), 3, 5).any()
    assert not built.read(Grid.around(1e6, 0, 0.7, 10, 10))[1].any()


@settings(max_examples=30)
@given(*[st.integers(-60, 640)] * 2, *[st.integers(1, 150)] * 2)
def test_a_window_is_part_of_a_larger_one(built, row, column, rows, columns):
    larger = built.features(0, row - 130, column - 7, rows + 140, columns + 200)
    assert np.array_equal(built.features(0, row, column, rows, columns), larger[130:-10, 7:-193])


def test_the_gallery_finds_a_view_of_the_map(built):
    retriever = built.retriever
    view = built.read(Grid.around(-80, 120, retriever.view_gsd_m, retriever.view_px, retriever.view_px))
    assert np.hypot(*retriever.locate(*view, 1)[0][0] - (-80, 120)) < retriever.spacing_m


def use_all_of(path):
    area = Map.open(path)
    for level in range(area.levels):
        area.read(area.grid.coarser(2**level))
        area.features(level, 0, 0, *area.grid.coarser(2 ** (level + 1)).shape)
    return area.retriever


@pytest.mark.parametrize("harm", ["cut", "altered", "missing"])
def test_any_damaged_file_is_refused_in_words(copy, harm):
    files = [path for path in copy.rglob("*") if path.is_file()]
    assert len(files) > 8
    for path in files:
        content = path.read_bytes()
        changed = bytearray(content)
        changed[len(content) // 2] ^= 1
        path.unlink() if harm == "missing" else path.write_bytes(content[:-1] if harm == "cut" else changed)
        with pytest.raises(InputError, match="geoloc map build"):
            use_all_of(copy) if harm == "altered" else Map.open(copy)
        path.write_bytes(content)


def test_an_edited_manifest_is_refused(copy):
    stored = json.loads((copy / MANIFEST).read_text())
    stored["map"]["frame"]["lat"] += 0.001
    (copy / MANIFEST).write_text(json.dumps(stored))
    with pytest.raises(InputError, match="altered"):
        Map.open(copy)
    (copy / MANIFEST).write_text(json.dumps({**stored, "version": 2}))
    with pytest.raises(InputError, match="has format 2"):
        Map.open(copy)


@settings(max_examples=60)
@given(st.data())
def test_a_mangled_manifest_is_refused_or_means_the_same(built, tmp_path_factory, draw):
    content, folder = (built.path / MANIFEST).read_bytes(), tmp_path_factory.mktemp("mangled")
    start = draw.draw(st.integers(0, len(content)))
    (folder / MANIFEST).write_bytes(
        content[:start] + draw.draw(st.binary(max_size=4)) + content[start + draw.draw(st.integers(0, 9)) :]
    )
    try:
        assert read_manifest(folder) == built.manifest
    except InputError as error:
        assert "geoloc map build" in str(error)


def test_what_is_no_map_names_the_command_to_run(orthophoto, tmp_path):
    for path in (orthophoto, tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match="geoloc map build"):
            Map.open(path)
