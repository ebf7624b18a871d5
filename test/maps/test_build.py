import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from geoloc_ros.errors import InputError
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps import staging
from geoloc_ros.maps.build import build_map
from geoloc_ros.maps.imagery import Imagery
from geoloc_ros.maps.manifest import MANIFEST
from geoloc_ros.maps.map import Map
from geoloc_ros.resources import default_map, resource


@pytest.fixture
def small(ground, tmp_path):
    return ground.save(tmp_path / "small.tif")


def test_the_command_builds_the_default_map_without_torch_and_describes_it(built, ground, small, geoloc, tmp_path):
    heights, transform = np.full((40, 40), 432, np.float32), ground.transform("EPSG:4326", 40, 10)
    dem = ground.write(tmp_path / "dem.tif", heights, crs="EPSG:4326", transform=transform)
    done = geoloc(
        "map", "build", tmp_path, "--dem", dem, "--height", 120, before="import sys; sys.modules['torch'] = None"
    )
    assert done.returncode == 0, done.stderr
    assert "Features" in done.stderr
    for fact in (
        str(default_map()),
        "47.400000,8.500000",
        "0.03 km²",
        "120 m",
        "0.6 m, from imagery of 0.5 m",
        "432 to 432",
    ):
        assert fact in done.stdout
    assert geoloc("map", "info").stdout == done.stdout


def test_bad_input_gets_one_line_and_writes_nothing(geoloc, small, tmp_path):
    done = geoloc("map", "build", small, "--height", "nan", "-o", tmp_path / "map")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert not (tmp_path / "map").exists()


def test_a_users_own_dense_weights_describe_both_the_map_and_the_views(geoloc, small, tmp_path):
    weights = load_file(resource("models", "dense.safetensors"))
    first = next(name for name, values in weights.items() if values.shape[1:2] == (1,))
    save_file(weights | {first: -weights[first]}, tmp_path / "negative.safetensors")  # it sees each image inverted
    done = geoloc("map", "build", small, "--dense", tmp_path / "negative.safetensors", "-o", tmp_path / "own")
    assert done.returncode == 0, done.stderr
    build_map([small], tmp_path / "usual")
    own, usual = Map.open(tmp_path / "own"), Map.open(tmp_path / "usual")
    rgb, mask = own.read(own.grid.window(32, 32, 192, 192))
    grey, inside = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.s_[32:-32, 32:-32]
    expected = usual.describe(255 - grey, mask)[inside]
    assert np.abs(own.describe(grey, mask)[inside] - expected).max() < 0.01
    assert np.abs(own.features(0, 16, 16, 96, 96)[inside] - expected).mean() < 0.03


def test_dense_weights_that_are_cut_short_or_of_another_model_or_not_numbers_are_refused(small, tmp_path):
    shipped = resource("models", "dense.safetensors")
    (tmp_path / "short").write_bytes(shipped.read_bytes()[:-9])
    save_file(
        {name: values * np.nan if values.ndim else values for name, values in load_file(shipped).items()},
        tmp_path / "nan",
    )
    for path, words in {
        tmp_path / "short": "cut short",
        resource("models", "encoder.safetensors"): "not a file that geoloc-train dense wrote",
        tmp_path / "nan": "not numbers",
        tmp_path / "missing": "no file",
    }.items():
        with pytest.raises(InputError, match=words):
            build_map([small], tmp_path / "map", dense=path)
    assert not (tmp_path / "map").exists()


def test_a_folder_that_is_no_map_is_left_alone(small, tmp_path):
    for out in (tmp_path, small):
        with pytest.raises(InputError, match="left alone"):
            build_map([small], out)
    assert list(tmp_path.iterdir()) == [small]


def test_a_kill_at_any_step_leaves_a_whole_map_and_the_users_files(built, small, tmp_path, monkeypatch):
    out = shutil.copytree(built.path, tmp_path / "map")
    (out / "calibration.yaml").write_text("mine")
    seen, steps = set(), set()

    def checked(step):
        def run(path, *arguments, **options):
            area = Map.open(out)  # as a kill at this instant would leave it
            seen.add(area.id)
            steps.add(step.__name__)
            return step(path, *arguments, **options)

        return run

    for owner, name in [(Path, "rename"), (Path, "replace"), (os, "unlink"), (os, "rmdir")]:
        monkeypatch.setattr(owner, name, checked(getattr(owner, name)))
    build_map([small], out)
    monkeypatch.undo()
    area = Map.open(out)
    area.verify()
    assert (len(steps), seen) == (4, {built.id, area.id})
    assert {path.name for path in out.iterdir()} == {"calibration.yaml", MANIFEST, area.manifest.build}


def test_a_killed_build_resumes_and_gives_the_same_map(built, orthophoto, geoloc, tmp_path, monkeypatch):
    kill = "import os, geoloc_ros.retrieval.gallery as g; g.colour_statistics = lambda *_: os.kill(os.getpid(), 9)"
    assert geoloc("map", "build", orthophoto, "-o", tmp_path, before=kill).returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="unfinished"):
        Map.open(tmp_path)
    monkeypatch.setattr(Imagery, "read", None)
    build_map([orthophoto], tmp_path)
    assert Map.open(tmp_path).manifest.files == built.manifest.files


def test_finished_work_is_skipped_unless_the_input_changed_or_the_map_is_damaged(ground, small, tmp_path):
    def worked():
        stages = []
        build_map([small], tmp_path / "map", progress=lambda *step: stages.append(step))
        return bool(stages)

    assert worked()
    with staging.locked(tmp_path / "map"):
        assert not worked()
    blocks = next(tmp_path.glob("map/*/features.blocks"))
    blocks.write_bytes(blocks.read_bytes()[::-1])
    assert worked()
    first = Map.open(tmp_path / "map")
    rgb, place = ground.picture()
    ground.write(small, rgb[::-1], **place)
    assert worked()
    assert Map.open(tmp_path / "map").id != first.id
    assert first.features(0, 0, 0, 50, 50).any()


def test_shards_make_the_same_map_as_one_process(built, orthophoto, geoloc, tmp_path):
    def run(rank):
        environment = {**os.environ, "RANK": str(rank), "WORLD_SIZE": "2"}
        return geoloc("map", "build", orthophoto, "-o", tmp_path, env=environment, timeout=600)

    with ThreadPoolExecutor() as pool:
        assert [done.returncode for done in pool.map(run, (1, 0))] == [0, 0]
    assert Map.open(tmp_path).manifest.files == built.manifest.files
    assert len(list(tmp_path.iterdir())) == 2


def test_a_second_build_and_a_full_disk_are_refused(small, tmp_path, monkeypatch):
    with staging.locked(tmp_path / "map"), pytest.raises(InputError, match="Another build"):
        build_map([small], tmp_path / "map")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match="GB of disk"):
        build_map([small], tmp_path / "map")


def test_ground_between_far_rasters_takes_no_room(ground, small, tmp_path):
    far = type(ground)(ground.lat + 0.03, ground.lon + 0.04)
    build_map([small, far.save(tmp_path / "far.tif")], tmp_path / "map")
    area = Map.open(tmp_path / "map")
    assert area.manifest.files["features.blocks"].size < area.grid.rows * area.grid.columns / 10
    assert far.offset_px(area, Grid.around(*area.frame.to_local(far.lat, far.lon), 0.5, 200, 200)) < 0.1


def test_each_sample_raster_builds_or_is_refused_in_words(data, tmp_path):
    usable = set()
    for path in sorted((data / "files" / "rasters").iterdir()):
        try:
            build_map([path], tmp_path / "map", 40)
            usable.add(Map.open(tmp_path / "map").manifest.sources[0].split(".")[0])
        except InputError as error:
            assert "\n" not in str(error)
    assert usable == {
        "naip_4band_chico",
        "test_tiled",
        "cogeo",
        "pix4d_alpha_nodata",
        "OSBS_029",
        "5b90f92da0d7280005fab355_4310",
    }
