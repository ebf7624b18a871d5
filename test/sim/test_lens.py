"""The simulator's own lens inversion, against OpenCV's projection."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoloc_ros.geometry.camera import Camera
from geoloc_ros.sim.lens import directions

X, Y = np.meshgrid(np.linspace(0, 639, 17), np.linspace(0, 479, 13))
# k1, k2, p1, p2, k3, k4, k5, k6, four of a thin prism, and two of a tilted sensor.
LIMITS = (0.12, 0.02, 0.005, 0.005, 0.005, 0.05, 0.01, 0.005, 0.003, 0.003, 0.003, 0.003, 0.03, 0.03)


def optical(camera, zoom=1.0):
    forward, right, down = directions(camera, X, Y, zoom).reshape(-1, 3).T
    return np.column_stack([right, -forward, down])[:, None]


def lens(limits):
    return st.tuples(*(st.floats(-limit, limit) for limit in limits))


@given(lens(LIMITS), st.sampled_from([0, 4, 5, 8, 12, 14]), st.floats(1, 4))
def test_opencv_projects_each_direction_back_onto_its_pixel(terms, count, zoom):
    camera = Camera(640, 480, 620, 610, 311, 247, terms[:count])
    matrix = np.array([[620 * zoom, 0, 311], [0, 610 * zoom, 247], [0, 0, 1]])
    pixels = cv2.projectPoints(
        optical(camera, zoom), np.zeros(3), np.zeros(3), matrix, np.array(terms[:count] or [0.0] * 4)
    )
    assert np.abs(pixels[0].reshape(*X.shape, 2) - np.dstack([X, Y])).max() < 0.001


@given(lens((0.03, 0.005, 0.001, 0.0002)), st.floats(320, 900))
def test_opencv_projects_each_fisheye_direction_back_onto_its_pixel(terms, focal):
    camera = Camera(640, 480, focal, focal * 1.01, 322, 236, terms, fisheye=True)
    pixels = cv2.fisheye.projectPoints(optical(camera), np.zeros(3), np.zeros(3), camera.matrix, np.array(terms))
    assert np.abs(pixels[0].reshape(*X.shape, 2) - np.dstack([X, Y])).max() < 0.001


def test_a_fisheye_sees_past_a_right_angle():
    right = directions(Camera(640, 480, 150, 150, 320, 240, fisheye=True), np.array([620.0]), np.array([240.0]))
    assert right[0] == pytest.approx((0, np.sin(2), np.cos(2)), abs=1e-6)


def test_corners_that_the_model_cannot_reach_look_along_its_fold():
    rays = directions(Camera(640, 480, 400, 400, 320, 240, (-0.4, 0, 0, 0)), X, Y)
    # r - 0.4 r³ stops rising where r² = 1 / 1.2.
    assert np.hypot(rays[..., 0], rays[..., 1]).max() == pytest.approx(1.2**-0.5, abs=0.01)
