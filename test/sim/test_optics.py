import subprocess
import sys

import cv2
import numpy as np
import pytest

from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import FLAT, Terrain
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.optics import Optics
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.render import Renderer
from geoloc_ros.sim.rotors import Shake
from geoloc_ros.sim.scenery import Visibility

CAMERA = Camera(640, 480, 500, 500, 319.5, 239.5)  # 5 pixels a metre from 100 m
TEXTURE = cv2.resize(np.random.default_rng(0).integers(40, 160, (250, 250, 3), np.uint8), (1000, 1000))
STRIPE = np.zeros((1000, 1000, 3), np.uint8)
STRIPE[:, 548:552] = 250  # runs north, 10 m east of the middle


def optics(picture=TEXTURE, terrain=FLAT, errors=None, seed=0, **visibility):
    ground = Ground.of_picture(picture, LocalFrame(47.0, 8.0), 0.2, terrain)
    quiet = Errors(**{"shutter_s": 0, "exposure_stops": 0, "pixel_noise": 0, **(errors or {})})
    return Optics(Renderer(ground, CAMERA), quiet, 0, 100, seed, Visibility(**visibility))


def flying(east_m_s=0.0, height_m=100.0):
    return lambda t_s: (np.array([0, east_m_s * t_s, -height_m]), np.eye(3))


def moments(row):
    """The middle and the variance of the light along a row."""
    middle = np.average(np.arange(len(row)), weights=row[:, 0])
    return middle, np.average((np.arange(len(row)) - middle) ** 2, weights=row[:, 0])


def shift(first, second):
    return cv2.phaseCorrelate(*(np.float32(image[..., 1]) for image in (first, second)))[0]


def test_zoom_multiplies_the_focal_length_from_frame_to_frame():
    lens = optics(STRIPE)
    found = [moments(lens.expose(0, flying(), zoom)[240])[0] for zoom in (1, 2.5, 0.8)]
    assert found == pytest.approx([319.5 + 50 * zoom for zoom in (1, 2.5, 0.8)], abs=0.05)


def test_a_rolling_shutter_shows_each_row_at_its_own_time():
    image = optics(STRIPE, readout_s=0.1).expose(0, flying(20))
    # In half the readout the camera flies 1 m east.
    assert [moments(image[row])[0] for row in (0, 479)] == pytest.approx([374.5, 364.5], abs=0.05)


@pytest.mark.parametrize(("readout_s", "swings"), [(0.03, range(4, 10)), (0, [0])])
def test_a_shaking_camera_bends_a_straight_line_only_with_a_rolling_shutter(readout_s, swings):
    shake = Shake(Multicopter(np.array([(0, 0, 100), (100, 0, 100)])), 0.5, seed=0)
    lens = optics(STRIPE, readout_s=readout_s)
    images = [lens.expose(t_s, flying(), shake=shake) for t_s in np.arange(12) / 10]
    off_px = np.array([[moments(row)[0] - 369.5 for row in image[100:380]] for image in images])
    assert np.abs(off_px).max() == pytest.approx(500 * np.radians(0.5), rel=0.12)
    line = np.array([moments(row)[0] for row in images[0][::8]])
    # A rotor of 70 to 130 Hz turns 2 to 4 times in 30 ms.
    assert np.count_nonzero(np.diff(line > line.min() + max(np.ptp(line) / 2, 2))) in swings


def test_fog_with_no_contrast_is_blank():
    assert np.ptp(optics(fog=1, fog_contrast=0).expose(0, flying())) == 0


@pytest.mark.parametrize("turning", [False, True])
def test_blur_is_as_long_as_the_motion_and_centred_on_the_stamp(turning):
    def rolling(t_s):
        return np.array([0, 0, -100.0]), cv2.Rodrigues(np.array([0.2 * t_s, 0, 0]))[0]

    pose = rolling if turning else flying(20)
    sharp, slow = (moments(optics(STRIPE, errors={"shutter_s": s}).expose(0, pose)[240]) for s in (0, 0.12))
    assert slow[0] == pytest.approx(sharp[0], abs=0.05)
    assert np.sqrt(12 * (slow[1] - sharp[1])) == pytest.approx(12, rel=0.04)


@pytest.mark.parametrize("weather", [{"fog": 1.0}, {"errors": {"cloud": 0.5}}])
def test_a_deck_drifts_and_shows_the_parallax_of_its_height(weather):
    lens = optics(np.zeros_like(TEXTURE), drift=(1, 2), seed=3, **weather)
    # The deck is 50 m below, so a metre is 10 pixels.
    assert shift(lens.expose(0, flying()), lens.expose(1, flying())) == pytest.approx((20, -10), abs=0.5)
    assert shift(lens.expose(0, flying(5)), lens.expose(1, flying(5))) == pytest.approx((-30, -10), abs=0.5)


def test_fog_closes_in_and_clears_in_five_seconds():
    lens = optics(np.zeros_like(TEXTURE), fog=0.8, fog_from_s=20, fog_for_s=10)
    greys = np.array([lens.expose(t_s, flying()).mean() for t_s in (15, 17.5, 20, 30, 32.5, 35)])
    assert greys / greys[2] == pytest.approx([0, 0.5, 1, 1, 0.5, 0], abs=0.01)
    assert greys[2] == pytest.approx(0.8 * 205, rel=0.05)


def test_fog_hides_neither_a_hill_that_rises_through_it_nor_the_ground_from_under_it():
    step = Terrain(Grid.around(0, 0, 2, 2, 2), np.array([[0.0, 40], [0, 40]]))
    lens = optics(np.zeros_like(TEXTURE), step, fog=1, fog_share=0.3)
    image = lens.expose(0, flying())
    assert image[:, :300].min() > 120
    assert image[:, 340:].max() == 0
    assert lens.expose(1, flying(-50, 25)).mean() < 1


@pytest.mark.parametrize(("dirt", "share"), [({"drops": 60}, 0.2), ({"clutter": 0.3}, 0.3), ({"clutter": 0.05}, 0.05)])
def test_dirt_covers_its_share_of_the_image(dirt, share):
    checks = np.kron(np.indices((500, 500)).sum(0) % 2 * 250, np.ones((2, 2)))[..., None].repeat(3, 2).astype(np.uint8)
    clean = optics(checks).expose(0, flying())
    dirty = [optics(checks, seed=seed, **dirt).expose(0, flying()) for seed in (0, 1)]
    covered = [(image < 195)[clean == 250] for image in dirty]  # half-way from white to the checks' mean
    assert np.mean(covered) == pytest.approx(share, rel=0.15)


def test_drops_stay_where_they_are_while_the_ground_moves():
    clean, wet = optics(), optics(drops=60)
    first, second = ((clean.expose(t_s, flying(10)) != wet.expose(t_s, flying(10))).any(2) for t_s in (0, 1))
    assert (first & second).sum() > 0.97 * (first | second).sum() > 0


def test_the_same_seed_and_times_give_the_same_pixels():
    settings = {"errors": {"pixel_noise": 2, "shutter_s": 0.02, "cloud": 0.2}, "fog": 0.3, "drops": 9, "clutter": 0.1}
    first, again, other = (optics(seed=seed, **settings).expose(3, flying(10)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_help_and_flight_do_not_import_the_compiler():
    modules = "geoloc_ros.cli.main, geoloc_ros.navigation.localizer, geoloc_ros.sim.scenery"
    assert (
        subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit('numba' in sys.modules)"]).returncode
        == 0
    )
