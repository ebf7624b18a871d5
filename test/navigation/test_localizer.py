"""The whole pipeline over the built-in world. The `fly` fixture fails on any false fix."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio

from geoloc_ros.flights.calibrate import calibrate
from geoloc_ros.flights.flight import Flight
from geoloc_ros.flights.folder import write_flight
from geoloc_ros.flights.open import open_flight
from geoloc_ros.geometry.geodesy import moved
from geoloc_ros.maps.build import build_map
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.calibration import Calibration
from geoloc_ros.navigation.settings import Settings
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.rig import CAMERA, Rig
from geoloc_ros.sim.world import FRAME, GSD_M, paint, write_geotiff


def mirrored():
    return Ground.of_picture(paint("winter")[:, ::-1].copy(), FRAME, GSD_M)


def spoiled(pairs, change, frames=slice(None)):
    chosen = set(range(len(pairs))[frames])
    return [(replace(frame, **change(frame)) if i in chosen else frame, t) for i, (frame, t) in enumerate(pairs)]


def map_of(folder, edit):
    """A map of the summer world's middle 500 m, after `edit` has had its (3, rows, columns) pixels and their mask."""
    write_geotiff(folder / "world.tif", "summer")
    with rasterio.open(folder / "world.tif", "r+") as raster:
        pixels, mask = raster.read(), np.zeros(raster.shape, bool)
        edge = round(150 / GSD_M)
        mask[edge:-edge, edge:-edge] = True
        edit(pixels, mask)
        raster.write(pixels)
        raster.write_mask(mask)
    build_map([folder / "world.tif"], folder / "map")
    return Map.open(folder / "map")


@pytest.mark.parametrize("live", [False, True])
def test_a_cold_start_locks_within_two_seconds_and_holds(fly, cruise, live):
    flown = fly(cruise, live=live)[20:]
    assert flown.statuses == {"fix"}
    assert flown.median_m < 2
    assert flown.slip_m_s < 0.5
    assert np.median([position.sigma_m for position in flown.positions]) < 5
    assert np.mean([each.in_ellipse for each in flown.misses]) > 0.9


def test_one_match_gives_no_velocity_so_nothing_flies_on_it(fly, cruise):
    assert fly(cruise[:20]).positions[0].velocity_ned is None


def test_the_same_frames_give_the_same_positions(fly, cruise):
    first, second = ([(p.lat, p.lon, p.sigma_m) for p in fly(cruise[:50]).positions] for _ in range(2))
    assert first and first == second


@pytest.mark.parametrize("compass", [lambda yaw: None, lambda yaw: math.nan, lambda yaw: yaw + 35])
def test_the_heading_is_found_when_the_compass_is_missing_or_wrong(fly, cruise, compass):
    flown = fly(spoiled(cruise[:80], lambda frame: {"yaw_deg": compass(frame.yaw_deg)}))[50:]
    assert flown.placed == 1
    assert math.remainder(flown.positions[-1].yaw_deg - flown.truths[-1].yaw_deg, 360) == pytest.approx(0, abs=1.5)


def test_a_compass_that_jumps_in_flight_costs_nothing(fly, cruise):
    flown = fly(spoiled(cruise[:100], lambda frame: {"yaw_deg": frame.yaw_deg + 40}, slice(50, None)))[20:]
    assert flown.placed == 1 and flown.median_m < 2


def test_with_no_tilt_the_sigma_widens(fly, cruise):
    """At the first confirmed fix, since features then teach the tilt as the flight goes on."""
    blind = fly(spoiled(cruise[:80], lambda frame: {"pitch_deg": None, "roll_deg": None}))
    assert blind[40:].placed == 1
    blind_m, usual_m = (next(p.sigma_m for p in each.positions if p.confirmed) for each in (blind, fly(cruise[:40])))
    assert blind_m > 1.3 * usual_m


@pytest.mark.parametrize("mount_yaw_deg", [90, 180])
def test_a_camera_mounted_sideways_is_named_and_never_flown_on(fly, simulate, mount_yaw_deg):
    frames = simulate(8, rig=Rig(mount_deg=(mount_yaw_deg, 0, 0)))
    flown = fly(frames)
    assert flown[-10:].reasons == {"wrong_mount"} and flown[-10:].placed == 0
    assert not any(position.velocity_ned for position in flown.positions)
    assert fly(frames, Settings(mount_yaw_deg=mount_yaw_deg))[20:].median_m < 2


@pytest.mark.parametrize("gimbal", [False, True])
def test_a_camera_45_degrees_forward_gives_the_cameras_place_not_the_views(fly, simulate, gimbal):
    settings = Settings(gimbal=True) if gimbal else Settings(mount_pitch_deg=45)
    flown = fly(simulate(8, rig=Rig(mount_deg=(0, 45, 0), gimbal=gimbal)), settings)[30:]
    assert flown.placed == 1 and flown.median_m < 4


def test_an_unlogged_tilt_is_learned_without_gps(fly, simulate):
    flown = fly(simulate(90, rate_hz=2, errors=Errors(mount_error_deg=(0, 8, 0))))
    assert flown[:4].median_m > 9
    assert flown[-40:].median_m < 5


def test_stills_20_seconds_apart_are_each_placed(fly, simulate):
    flown = fly(simulate(100, rate_hz=0.05))
    assert flown.placed == 1 and flown.median_m < 3


@pytest.mark.parametrize(
    ("reason", "change"),
    [
        ("blank_frame", lambda frame: {"image": np.zeros_like(frame.image)}),
        ("blurred_frame", lambda frame: {"image": cv2.GaussianBlur(frame.image, (0, 0), 30)}),
        ("unreadable_frame", lambda frame: {"image": None}),
        ("wrong_size", lambda frame: {"image": frame.image[::2, ::2]}),
        ("no_height", lambda frame: {"height_m": math.nan}),
        ("bad_stamp", lambda frame: {"t_s": math.nan}),
    ],
)
def test_bad_frames_are_named_and_cost_those_frames_only(fly, cruise, reason, change):
    flown = fly(spoiled(cruise[:80], change, slice(40, 48)))
    assert reason in flown[40:48].reasons
    assert flown[55:].statuses == {"fix"}


@pytest.mark.parametrize("noise", [0, 2])
def test_a_frozen_camera_ends_in_lost_and_the_fix_returns(fly, cruise, noise):
    rng, held = np.random.default_rng(0), cruise[39][0].image

    def frozen(frame):
        return {"image": np.clip(held + rng.integers(-noise, noise + 1, held.shape), 0, 255).astype(np.uint8)}

    flown = fly(spoiled(cruise, frozen, slice(40, 150)))
    assert flown[40:150].reasons == {"frozen_frame"}
    assert flown[140:150].placed == 0
    assert flown[175:].statuses == {"fix"}


def test_a_clock_that_resets_is_followed(fly, cruise):
    flown = fly(spoiled(cruise[:90], lambda frame: {"t_s": frame.t_s - 1000}, slice(40, None)))
    assert flown[65:].statuses == {"fix"}


def test_a_jump_is_lost_at_once_and_found_again(fly, cruise, simulate):
    elsewhere = spoiled(simulate(5, [(-200, -150, 100), (-200, 100, 100)]), lambda frame: {"t_s": frame.t_s + 4})
    assert fly(cruise[:40] + elsewhere)[65:].statuses == {"fix"}


def test_a_wrong_start_in_the_air_is_never_reported(fly, cruise):
    assert fly(cruise[:40], start=moved(cruise[0][1].lat, cruise[0][1].lon, 60, 0))[20:].median_m < 2


def test_from_the_pad_to_touchdown_there_is_always_a_position(fly, simulate):
    frames = simulate(math.inf, [(0, 0, 60), (40, 60, 60)], takeoff=True)
    flown = fly(frames, start=(frames[0][1].lat, frames[0][1].lon))
    assert flown.placed == 1 and "fix" in flown.statuses
    assert flown.misses[-1].error_m < 3


def test_a_map_of_another_place_gives_no_position(fly, simulate):
    flown = fly(simulate(12, ground=mirrored()))
    assert flown.placed == 0 and "no_match" in flown.reasons


def test_odometry_carries_it_over_a_hole_in_the_map(fly, simulate, tmp_path):
    def hole(pixels, mask):
        mask[:, round(280 / GSD_M) : round(520 / GSD_M)] = False

    flown = fly(simulate(38, [(20, -200, 100), (20, 250, 100)]), area=map_of(tmp_path, hole))
    assert flown[20:].placed == 1
    assert flown[180:240].statuses == {"coast"} and flown[-30:].statuses == {"fix"}
    assert flown.estimates[240].position.sigma_m > flown.estimates[40].position.sigma_m
    assert flown[240:241].median_m < 5


def test_of_two_places_that_look_the_same_neither_is_chosen_until_the_ground_differs(fly, simulate, tmp_path):
    def twin(pixels, mask):
        rows, columns = (slice(round(a / GSD_M), round(b / GSD_M)) for a, b in ((300, 500), (240, 500)))
        pixels[:, round(100 / GSD_M) :][:, : rows.stop - rows.start, columns] = pixels[:, rows, columns]
        mask[round(100 / GSD_M) : rows.start, columns] = True

    flown = fly(simulate(24, [(0, -60, 100), (0, 250, 100)]), area=map_of(tmp_path, twin))
    assert flown[:60].placed == 0 and "ambiguous" in flown[:60].reasons
    assert flown[-20:].statuses == {"fix"}


def recorded(folder, frames) -> Flight:
    write_flight(folder, CAMERA, [(frame, (truth.lat, truth.lon)) for frame, truth in frames])
    return open_flight(folder)


def test_calibrate_finds_the_mount_and_the_delay(fly, simulate, summer, tmp_path):
    legs = [(0, 0, 100), (0, 130, 100), (0, -20, 100), (120, -20, 100), (-30, -20, 100)]
    frames = simulate(math.inf, legs, rate_hz=4, errors=Errors(mount_error_deg=(0, 4, -3), delay_s=0.15))
    found = calibrate(recorded(tmp_path / "flight", frames), summer, Settings()).calibration
    assert (found.mount_pitch_deg, found.mount_roll_deg) == pytest.approx((4, -3), abs=0.7)
    assert found.delay_s == pytest.approx(0.15, abs=0.04)
    found.write(tmp_path / "calibration.yaml")
    assert fly(frames[:80], Settings(calibration=tmp_path / "calibration.yaml"))[10:].median_m < 2


def test_calibrate_leaves_alone_what_a_straight_line_cannot_tell_apart(simulate, summer, tmp_path):
    frames = simulate(25, [(-150, 0, 100), (150, 0, 100)], rate_hz=3, errors=Errors(mount_error_deg=(0, 4, 0)))
    result = calibrate(recorded(tmp_path / "flight", frames), summer, Settings())
    assert result.calibration.map_north_m is None and result.calibration.focal_scale is None
    assert "not determined" in str(result)


def test_a_map_offset_applies_to_its_own_map_alone(fly, cruise, summer, tmp_path):
    errors_m = {}
    for map_id in (summer.id, "another"):
        Calibration(version=1, map_id=map_id, map_north_m=8, map_east_m=0).write(tmp_path / "calibration.yaml")
        errors_m[map_id] = fly(cruise[:30], Settings(calibration=tmp_path / "calibration.yaml")).median_m
    assert errors_m["another"] < 2 and errors_m[summer.id] == pytest.approx(8, abs=2)
