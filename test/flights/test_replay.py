"""`geoloc replay`, as a user runs it."""

import csv
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD
from typer.testing import CliRunner

from benchmarks.recordings import LEAD_S, LOG_WRITERS, bag_messages, write_bag, write_video
from geoloc_ros.cli.main import app
from geoloc_ros.errors import InputError
from geoloc_ros.flights.folder import write_flight
from geoloc_ros.flights.open import open_flight
from geoloc_ros.flights.options import parse_place
from geoloc_ros.geometry.geodesy import offset_m
from geoloc_ros.maps.build import build_map
from geoloc_ros.navigation.calibration import Calibration, read_calibration
from geoloc_ros.navigation.localizer import Localizer
from geoloc_ros.onboard import companion
from geoloc_ros.resources import default_map
from geoloc_ros.sim.demo import tour
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.rig import CAMERA
from geoloc_ros.sim.world import world_ground


def geoloc(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def replay(flight, out, *options):
    """The rows of fixes.csv, and what was printed."""
    run = geoloc("replay", flight, "-o", out, *options)
    assert run.exit_code == 0, run.output
    return list(csv.DictReader((out / "fixes.csv").read_text().splitlines())), run.output


def place(row):
    return float(row["lat"]), float(row["lon"])


def apart_m(one, other):
    return math.hypot(*offset_m(*one, *other))


@pytest.fixture(scope="module")
def flown():
    simulation = Simulation(world_ground("winter"), Multicopter(tour()), duration_s=4)
    return [(frame, (truth.lat, truth.lon)) for frame, truth in simulation]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, flown):
    write_flight(folder := tmp_path_factory.mktemp("flight"), CAMERA, flown)
    return folder


@pytest.fixture(scope="module")
def replayed(tmp_path_factory, folder, area):
    return replay(folder, tmp_path_factory.mktemp("out"), "--map", area.path)


def test_a_flight_is_found_and_its_errors_are_printed(replayed, flown):
    rows, printed = replayed
    assert len(rows) == len(flown)
    assert all(apart_m(place(row), truth) < 5 for row, (_, truth) in zip(rows[20:], flown[20:], strict=True))
    assert "False fixes: 0" in printed
    assert printed.rstrip().endswith("report.html")


def test_replay_repeats_itself_without_the_truth_and_on_the_default_map(tmp_path, replayed, folder, area):
    shutil.copytree(area.path, default_map())
    shutil.copytree(folder, tmp_path / "blind", ignore=shutil.ignore_patterns("truth.csv"))
    rows, printed = replay(tmp_path / "blind", tmp_path / "out", "--no-report")
    assert [row | {"ms": ""} for row in rows] == [row | {"ms": ""} for row in replayed[0]]
    assert "Error" not in printed
    assert not (tmp_path / "out/report.html").exists()


@pytest.fixture(scope="module")
def video(tmp_path_factory, flown):
    return write_video(tmp_path_factory.mktemp("video") / "flight.mp4", flown)


@pytest.mark.parametrize("kind", ["mcap", "ros1", ".srt", ".ulg"])
def test_one_flight_saved_in_other_ways_gives_the_same_track(tmp_path, replayed, flown, folder, video, area, kind):
    if kind in LOG_WRITERS:
        flight, options = (
            video,
            ["--log", LOG_WRITERS[kind](tmp_path / f"log{kind}", flown), "--camera", folder / "camera.yaml"],
        )
        options += ["--time-offset-s", 0 if kind == ".srt" else LEAD_S]
    else:
        flight, options = write_bag(tmp_path / "bag", bag_messages(CAMERA, flown), kind), []
    rows, _ = replay(flight, tmp_path / "out", "--map", area.path, "--no-report", *options)
    assert [row["status"] for row in rows] == [row["status"] for row in replayed[0]]
    worst_m = max(apart_m(place(row), place(other)) for row, other in zip(rows, replayed[0], strict=True) if row["lat"])
    print(f"{kind}: at most {worst_m:.2f} m from the folder's track")
    assert worst_m < 0.5


def test_cold_frames_owe_nothing_to_one_another_and_a_bad_one_costs_only_itself(tmp_path, flown, area):
    (first, _), (last, _) = flown[0], flown[-1]
    frames = [first, replace(first, image=None), replace(first, image=first.image[::2, ::2]), last, first]
    write_flight(tmp_path, CAMERA, [(frame, None) for frame in frames])
    rows, _ = replay(tmp_path, tmp_path / "out", "--map", area.path, "--cold", "--no-report")
    assert [row["reason"] for row in rows] == [
        "no_velocity",
        "unreadable_frame",
        "wrong_size",
        "no_velocity",
        "no_velocity",
    ]
    assert place(rows[0]) == place(rows[4]) != place(rows[3])


def test_a_recording_that_the_node_could_not_take_is_not_hurried(tmp_path, flown, area):
    write_flight(tmp_path, CAMERA, [(replace(frame, yaw_deg=None), None) for frame, _ in flown[:2]])
    rows, _ = replay(tmp_path, tmp_path / "out", "--map", area.path, "--no-report")
    assert apart_m(place(rows[0]), flown[0][1]) < 10


def test_the_start_and_the_settings_reach_the_localizer(tmp_path, flown, area):
    frame = flown[0][0]
    write_flight(tmp_path / "pad", CAMERA, [(replace(frame, height_m=0, landed=True), None)])
    rows, _ = replay(
        tmp_path / "pad", tmp_path / "out", "--map", area.path, "--start", "47.3975, 8.5455", "--no-report"
    )
    assert apart_m(place(rows[0]), (47.3975, 8.5455)) < 0.1
    write_flight(tmp_path / "air", CAMERA, [(frame, None)])
    rows, _ = replay(
        tmp_path / "air", tmp_path / "out", "--map", area.path, "--cold", "--map-error-m", 9, "--no-report"
    )
    assert float(rows[0]["sigma_m"]) >= 9


def test_the_lever_arm_reaches_the_localizer(tmp_path, flown, area, monkeypatch):
    made = []
    monkeypatch.setattr(companion, "Localizer", lambda *given: made.append(Localizer(*given)) or made[-1])
    write_flight(tmp_path, CAMERA, flown[:1])
    replay(tmp_path, tmp_path / "out", "--map", area.path, "--no-report", "--lever-arm-m", -0.3, 0, 0.1)
    assert made[0].settings.lever_arm_m == (-0.3, 0, 0.1)
    with pytest.raises(InputError, match=r"--lever-arm-m: .* 5"):
        replay(tmp_path, tmp_path / "out", "--lever-arm-m", 30, 0, 10)


def test_what_was_learned_is_saved_and_named_but_never_over_the_calibration_given(tmp_path, flown, area, monkeypatch):
    write_flight(tmp_path, CAMERA, flown[:1])
    options, saved = ("--map", area.path, "--no-report"), tmp_path / "out/learned-calibration.yaml"
    monkeypatch.setattr(Localizer, "learned", lambda self: None)
    assert ("learned in flight" in replay(tmp_path, saved.parent, *options)[1], saved.exists()) == (False, False)
    monkeypatch.setattr(Localizer, "learned", lambda self: Calibration(version=1, delay_s=0.1))
    assert f"Calibration learned in flight: {saved}\n" in replay(tmp_path, saved.parent, *options)[1]
    monkeypatch.setattr(Localizer, "learned", lambda self: Calibration(version=1, delay_s=0.2))
    assert "learned-calibration-2.yaml" in replay(tmp_path, saved.parent, *options, "--calibration", saved)[1]
    assert read_calibration(saved).delay_s == 0.1


def test_the_receiver_is_heard_only_when_asked_for_and_the_truth_never_replaces_a_jammed_one(tmp_path, flown, area):
    pad, spoofed = (47.3975, 8.5455), (47.399, 8.5455)
    frames = [replace(flown[index][0], height_m=0, landed=True) for index in range(10)]
    write_flight(tmp_path, CAMERA, [(frame, pad) for frame in frames])

    def last_place(*options):
        rows, printed = replay(tmp_path, tmp_path / "out", "--map", area.path, "--no-report", *options)
        return place(rows[-1]) if rows[-1]["sent"] == "1" else None, "truth stood in" in printed

    assert last_place() == (None, False)
    assert last_place("--gps") == (pytest.approx(pad, abs=1e-6), True)
    (tmp_path / "gps.csv").write_text("t_s,lat,lon,sigma_m\n0.1,,,\n")
    assert last_place("--gps") == (None, False)
    (tmp_path / "gps.csv").write_text("t_s,lat,lon,sigma_m\n0.1,{},{},1\n0.5,{},{},1\n".format(*pad, *spoofed))
    assert last_place("--jam-at", 0.4) == (pytest.approx(pad, abs=1e-6), False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "geoloc map build"),
        (["--mount-pitch-deg", 120], "--mount-pitch-deg: .* 90"),
        (["--start", "147,8"], "not a place"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(tmp_path, folder, options, message):
    with pytest.raises(InputError, match=message):
        geoloc("replay", folder, "-o", tmp_path / "out", *options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("typed", ["-33.5,24.25", "-33.5, 24.25", "(−33.5 24.25)"])
def test_a_place_is_read_as_typed_or_pasted(typed):
    assert parse_place(typed) == (-33.5, 24.25)


@pytest.fixture(scope="module")
def beach(tmp_path_factory, data):
    build_map([data / "maps/beach.tif"], path := tmp_path_factory.mktemp("beach") / "map", 40)
    return path


def test_real_dji_photos_are_placed_with_or_without_their_gps(tmp_path, data, beach):
    photos = data / "files/photos-dji"
    (tmp_path / "blind").mkdir()
    for photo in photos.iterdir():
        with Image.open(photo) as image:
            exif = image.getexif()
            del exif[IFD.GPSInfo]
            image.save(tmp_path / "blind" / photo.name, exif=exif, xmp=image.info["xmp"], quality="keep")
    truth = open_flight(photos).truth
    assert not open_flight(tmp_path / "blind").truth
    for folder in (photos, tmp_path / "blind"):
        rows, _ = replay(folder, tmp_path / "out", "--map", beach, "--no-report")
        errors_m = [apart_m(place(row), truth[row["file"]]) for row in rows if row["lat"]]
        print(f"{folder.name}: {len(errors_m)} of 6 placed, {np.round(errors_m, 1)} m off")
        assert len(errors_m) >= 5
        assert max(errors_m) < 5


def test_real_photos_of_another_place_are_placed_nowhere(tmp_path, data, beach):
    rows, printed = replay(data / "files/photos-sensefly", tmp_path, "--map", beach, "--no-report")
    assert [row["status"] for row in rows] == ["lost"] * 12
    assert "Leading refusal" in printed
