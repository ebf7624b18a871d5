"""Each Jacobian against finite differences of its own measurement, in every state."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rig import PIXEL_RAD, match_from
from scipy.spatial.transform import Rotation

from geoloc_ros.estimation import air, landmarks, matches, propagation
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.barometer import Barometer
from geoloc_ros.estimation.camera import Exposure
from geoloc_ros.estimation.compass import observe_heading
from geoloc_ros.estimation.noise import NOISE
from geoloc_ros.estimation.state import Extrinsics, State
from geoloc_ros.estimation.step import Attitude, Features, Step
from geoloc_ros.estimation.wobble import Wobble
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.sensors.preintegration import ImuBuffer
from geoloc_ros.sensors.samples import GRAVITY

NUDGE, POINTS = 1e-4, 4  # `turn_vector` rounds a turn of under 1e-5 to none
STATES = at.LANDMARKS.start + 3 * (POINTS + 1)  # one landmark that is not seen stands for the rest
seeds, few = st.integers(0, 2**32 - 1), settings(max_examples=8)
attitudes = pytest.mark.parametrize("attitude", ["own", "logged", "gimbal"])


def drawn(seed, attitude="own", readout_s=0.0):
    """An aircraft at 100 m in a brisk turn, with nothing in its state at 0. The second value is its step."""
    rng = np.random.default_rng(seed)

    def tilted(yaw_deg):
        return Rotation.from_euler("ZYX", (yaw_deg, *rng.uniform(-12, 12, 2)), degrees=True).as_matrix()

    body = tilted(rng.uniform(0, 360))
    logged = Attitude(body @ tilted(20), airframe=body) if attitude == "gimbal" else Attitude(body)
    lever_arm_m = rng.uniform(-1, 1, 3)
    state = State(FLAT, Extrinsics(tilted(rng.uniform(0, 360)), lever_arm_m), logged, NOISE)
    state.body, x = None if attitude == "logged" else body, state.x
    x[: at.MOVING.stop] = rng.uniform(-0.004, 0.004, at.MOVING.stop)
    x[at.ATTITUDE], x[at.POSITION], x[at.VELOCITY] = 0, (*rng.normal(0, 500, 2), -100), rng.uniform(-15, 15, 3)
    x[at.WIND], x[at.CARRIED], x[at.TAKEOFF] = *rng.normal(0, 4, (2, 2)), rng.normal(0, 10)
    x[at.FOCAL], x[at.DELAY], x[at.READOUT], x[at.DRAG] = rng.uniform(-0.1, 0.1), 0.1, readout_s, 0.15
    rate = Rotation.random(random_state=rng).apply((0.5, 0, 0))
    step = Step(9.9, 0.1, 10.0, 100.0, logged, airspeed_m_s=20.0, gyro=rate, logged_rate=rate)
    t_s = np.arange(9, 10.2, 0.01)[:, None]
    readings = np.r_[rate, rng.normal(0, 2, 2), -GRAVITY] + 0.3 * np.sin(2 * t_s + rng.uniform(0, 6, 6))
    imu = ImuBuffer()
    imu.add(np.hstack([t_s, readings]))
    step.increments = imu.between(9.6, 9.9)

    exposure = Exposure.of(state, step)
    rays = np.column_stack([rng.uniform(-0.5, 0.5, (POINTS, 2)), np.ones(POINTS)])
    arms = rays @ exposure.ned_from_camera.T * rng.uniform(80, 120, (POINTS, 1))
    state.landmarks[:POINTS] = exposure.position + arms
    step.features = Features(np.arange(POINTS), np.arange(POINTS), rays, -rays[:, 0], PIXEL_RAD)
    return state, step


def slopes(state, measure):
    """(rows, STATES): how `measure` changes with each state. The attitude turns about north, east and down."""

    def nudged(change):
        twin = state.copy()
        twin.shift(change)
        return measure(twin)

    return np.column_stack([nudged(each) - nudged(-each) for each in np.eye(STATES, at.SIZE) * NUDGE]) / (2 * NUDGE)


def wrong_columns(jacobian, expected, share, neglected=0.0):
    """The states whose column is off by more than a `share` of its length, plus what is `neglected` by design."""
    lengths = np.linalg.norm(expected, axis=0)
    errors = np.linalg.norm(jacobian[:, :STATES] - expected, axis=0)
    return {int(i): (errors[i], lengths[i]) for i in np.flatnonzero(~(errors <= share * lengths + neglected + 1e-6))}


def innovation_of(state, observe):
    """What `observe` hands to the update."""
    twin, heard = state.copy(), []
    twin.update = lambda innovation, gate: heard.append(innovation) or True
    observe(twin)
    return heard[0]


@attitudes
@pytest.mark.parametrize("readout_s", [0.0, 0.03])
@few
@given(seed=seeds)
def test_a_landmark_s_image_moves_as_its_jacobian_says(attitude, readout_s, seed):
    state, step = drawn(seed, attitude, readout_s)

    def project(state):
        return landmarks._project(state, Exposure.of(state, step), step.features, np.arange(POINTS), Wobble())

    # While the shutter rolls, the camera moves for at most half the readout. The Jacobian leaves that out.
    neglected = np.zeros(STATES)
    neglected[at.VELOCITY], neglected[at.GYRO_BIAS] = 2 * readout_s / 80, 2 * readout_s
    neglected[at.POSITION] = neglected[at.CARRIED] = neglected[at.LANDMARKS] = readout_s / 80
    neglected[at.DELAY] = 0.02  # the shrinking of the rotation, by the logged rate's noise
    assert wrong_columns(project(state)[1], -slopes(state, lambda each: project(each)[0]), 0.04, neglected) == {}


@attitudes
@few
@given(seed=seeds)
def test_a_match_moves_as_its_jacobian_says(attitude, seed):
    state, step = drawn(seed, attitude)
    step.focal = state.x[at.FOCAL] - 0.01  # images are measured afresh once the focal length has moved half as far
    pose = matches.pose_on_map(state, Exposure.of(state, step))
    match = match_from(pose.position, pose.ned_from_body)
    # The matched ground is off to one side, where the focal length matters too.
    ray = pose.ned_from_body @ (0.2, -0.15, 1)
    match = replace(match, anchor=pose.position - ray * pose.position[2] / ray[2])

    def innovation(state):
        return matches.of_match(state, Exposure.of(state, step), match)

    jacobian, expected = innovation(state).jacobian, -slopes(state, lambda each: innovation(each).residual)
    # Metres of shift would drown the other rows.
    in_heights = np.array([0.01, 0.01, 1, 1, 1, 1])[:, None]
    assert wrong_columns(jacobian * in_heights, expected * in_heights, 0.025) == {}


def test_a_rate_of_turn_within_the_gyro_s_noise_says_nothing_of_the_delay():
    state, step = drawn(0)
    state.x[at.GYRO_BIAS] = 0
    shown = [
        np.linalg.norm(Exposure.of(state, replace(step, gyro_sigma=sigma)).jacobian[3:, at.DELAY])
        for sigma in (0.001, 0.07, 0.25)
    ]
    assert shown[0] == pytest.approx(0.5, rel=0.01)
    assert shown[0] > shown[1] > shown[2] == 0


@pytest.mark.parametrize("model", [air._of_airspeed, air._of_drag])
@few
@given(seed=seeds)
def test_airspeed_and_drag_move_as_their_jacobians_say(model, seed):
    state, step = drawn(seed)
    assert wrong_columns(model(state, step)[1], -slopes(state, lambda each: model(each, step)[0]), 1e-4) == {}


@few
@given(seeds)
def test_the_barometer_moves_as_its_jacobian_says(seed):
    state, barometer = drawn(seed)[0], Barometer()
    barometer.heard = True

    def innovation(state):
        return innovation_of(state, lambda each: barometer.observe(each, 101.0, 0.1))

    assert wrong_columns(innovation(state).jacobian, -slopes(state, lambda each: innovation(each).residual), 1e-4) == {}


@few
@given(seeds)
def test_the_compass_moves_as_its_jacobian_says(seed):
    def innovation(state):
        return innovation_of(state, lambda each: observe_heading(each, 0.1))

    state = drawn(seed)[0]
    assert wrong_columns(innovation(state).jacobian, -slopes(state, lambda each: innovation(each).residual), 1e-4) == {}


@few
@given(seeds)
def test_errors_pass_through_the_imu_as_the_transition_says(seed):
    (state, step), transition = drawn(seed), propagation.Transition()
    body = propagation.by_imu(transition, state, step.increments)[1]

    def moved(state):
        motion, turned = propagation.by_imu(propagation.Transition(), state, step.increments)
        return np.append(motion, Rotation.from_matrix(turned @ body.T).as_rotvec())

    jacobian = np.zeros((9, at.SIZE))
    jacobian[:, at.MOVING] = transition.matrix[np.r_[at.POSITION, at.VELOCITY, at.ATTITUDE]]
    assert wrong_columns(jacobian, slopes(state, moved), 0.005) == {}


@few
@given(seeds)
def test_an_imu_whose_biases_are_known_carries_the_state_as_a_perfect_one_does(seed):
    state, rng = drawn(seed)[0], np.random.default_rng(seed)
    t_s, reading = np.arange(0, 1, 0.01), np.r_[rng.normal(0, 0.3, 3), rng.normal(0, 2, 2), -GRAVITY]
    ends = []
    for biases in (np.zeros(6), rng.choice([-1, 1], 6) * np.repeat([0.01, 0.2], 3)):
        imu = ImuBuffer()
        imu.add(np.column_stack([t_s, np.tile(reading + biases, (len(t_s), 1))]))
        state.x[at.GYRO_BIAS], state.x[at.ACCELEROMETER_BIAS] = biases[:3], biases[3:]
        motion, body = propagation.by_imu(propagation.Transition(), state, imu.between(0.2, 0.7))
        ends.append(np.append(motion, body))
    assert ends[1] == pytest.approx(ends[0], abs=5e-4)  # uncorrected, the velocity would be 0.1 m/s off
