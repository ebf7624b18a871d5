"""The tracker on a textured plane that slides under the camera."""

import cv2
import numpy as np
import pytest

from geoloc_ros.estimation.step import Attitude, Step
from geoloc_ros.estimation.tracker import Tracker
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.rectify import Picture

CAMERA = Camera.from_field_of_view(320, 240, 70)
SLIDE_PX = 4  # down the image, in each frame
LEG = np.s_[:, :90]


def texture(seed, contrast):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal((480, 320)), (0, 0), 2.5)
    return (128 + contrast * noise / noise.std()).clip(0, 255).astype(np.uint8)


def motions_px(with_leg):
    """(N, 2): how far each feature moved between two frames, after the first second."""
    ground, leg, tracker, last, moved = texture(0, 30), texture(1, 60)[:240], Tracker(), {}, []
    for index in range(30):
        image = ground[200 - SLIDE_PX * index :][:240].copy()
        if with_leg:
            image[LEG] = leg[LEG]
        step = Step(index / 10, 0.1, index / 10, 100.0, Attitude(np.eye(3)))
        tracker.track(step, Picture(image, CAMERA), np.eye(3), 0.0, hovering=False)
        now = dict(zip(step.features.ids.tolist(), CAMERA.project(step.features.rays), strict=True))
        moved += [now[each] - last[each] for each in now.keys() & last.keys() if index >= 10]
        last = now
    return np.array(moved)


@pytest.mark.parametrize("with_leg", [False, True])
def test_features_move_with_the_ground_and_none_stays_with_what_is_on_the_lens(with_leg):
    moved = motions_px(with_leg)
    assert len(moved) > 15 * 20
    assert np.median(moved, 0) == pytest.approx((0, SLIDE_PX), abs=0.1)
    assert moved[:, 1].min() > SLIDE_PX / 4
