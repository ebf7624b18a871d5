"""Which matches a track takes, and what a refusal costs it. The matcher is scripted."""

import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from geoloc_ros.errors import Refusal
from geoloc_ros.estimation import matches
from geoloc_ros.geometry.rectify import Picture
from geoloc_ros.navigation.follower import Follower
from geoloc_ros.navigation.integrity import CONFIRMED, Tracks
from geoloc_ros.navigation.track import Track
from geoloc_ros.sim.rig import CAMERA

sys.path.append(str(Path(__file__).parents[1] / "estimation"))
from rig import Rig, match_from

PICTURE = Picture(np.random.default_rng(0).integers(0, 255, (CAMERA.height, CAMERA.width), np.uint8), CAMERA)
DOWN = np.array([0.0, 0, 1])


@pytest.fixture(scope="module")
def flown():
    *_, (_, estimator) = Rig().fly(4)
    return estimator


@pytest.fixture
def track(flown):
    track = Track(flown.copy(), 20.0)
    track.support = CONFIRMED
    track.vouch(track.filter.step)
    return track


def attempt(area, track, significance, later_s):
    """Of a match that lies just where the track expects it."""
    pose = matches.expected_pose(track.state, track.filter.exposure, DOWN)
    match = replace(match_from(pose.position, pose.ned_from_body), evidence=10.0, significance=lambda: significance)
    matcher = SimpleNamespace(level=lambda *_: 2, refine=lambda *_: match)
    step = replace(track.filter.step, stamp_s=track.filter.step.stamp_s + later_s)
    return Follower(area, matcher, DOWN).attempt(track, PICTURE, step, Tracks(track))


@pytest.mark.parametrize(("significance", "later_s", "taken"), [(5.5, 1, True), (5.5, 10, False), (9, 10, True)])
def test_a_match_as_faint_as_waves_give_is_taken_only_soon_after_a_sure_one(
    summer, track, significance, later_s, taken
):
    assert isinstance(attempt(summer, track, significance, later_s), Refusal) != taken


@pytest.mark.parametrize("moving", [False, True])
def test_a_view_that_does_not_match_counts_against_the_place_unless_it_is_known_to_move(summer, track, moving):
    if moving:
        track.filter.stop_following()
    assert isinstance(attempt(summer, track, 2.0, 1), Refusal)
    assert (track.support == CONFIRMED) == moving
