"""Where the camera was when it took an image, and how that depends on the state."""

import math
from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.state import State
from geoloc_ros.estimation.step import Step
from geoloc_ros.geometry.attitude import cross_matrices, turn

_OWN_JITTER_RAD = math.radians(0.01)  # the camera's mount flexes
_LOGGED_RATE_S = 0.1
_RATE_LAG_S = 0.03  # a rate is the mean over a window, which may end at the image
_CLEAR_RATE = 4.0  # sigmas
_PERSISTENCE = 2.0  # such an error lasts for several frames


@dataclass(frozen=True)
class Exposure:
    """The camera as the image's middle row was read."""

    position: Array
    ned_from_camera: Array
    velocity: Array
    rate: Array  # about north, east and down
    rate_sigma: float  # over the time that a rolling shutter takes
    zoom: float  # the focal length, over the one that the image was measured with
    jacobian: Array  # (6, SIZE) of the position, and of a turn about north, east and down
    jitter: Array  # (6, 4): errors of those six that are new in each frame, each column one sigma of one cause

    @classmethod
    def of(cls, state: State, step: Step) -> "Exposure":
        x, noise, carrier, extrinsics = state.x, state.noise, state.carrier, state.extrinsics
        if state.own_tilt:
            rate, stamp_s, jitter_rad = carrier @ (step.gyro - x[at.GYRO_BIAS]), noise.stamp_s, _OWN_JITTER_RAD
            rate_sigma = math.hypot(step.gyro_sigma, state.sigma(at.GYRO_BIAS.start))
        else:
            rate, stamp_s = state.correction @ step.logged_rate, noise.logged_stamp_s
            jitter_rad = math.hypot(noise.jitter_rad, step.logged_jitter_rad)
            rate_sigma = noise.jitter_rad / _LOGGED_RATE_S
        arm = (carrier if state.body is None else state.body) @ extrinsics.lever_arm_m
        swing = cross_matrices(-arm)
        velocity = x[at.VELOCITY] + swing @ rate
        # The step's instant follows the delay that was believed before this frame, perhaps by another hypothesis.
        later_s = step.stamp_s - float(x[at.DELAY]) - step.t_s
        jacobian, jitter = np.zeros((6, at.SIZE)), np.zeros((6, 4))
        jacobian[:3, at.POSITION] = jacobian[3:, state.attitude_errors] = jitter[3:, :3] = np.eye(3)
        jacobian[:3, at.LOGGED_ATTITUDE if state.body is None else at.ATTITUDE], jacobian[3:, at.MOUNT] = swing, carrier
        jacobian[:3, at.DELAY], jacobian[3:, at.DELAY] = -velocity, -rate
        jacobian[:3, at.VELOCITY] = np.eye(3) * later_s
        jitter[:, 3] = jacobian[:, at.DELAY] * stamp_s
        # A rate that is mostly noise would seem to show the delay, and so would one that changes within its doubt.
        doubt_s = state.sigma(at.DELAY)
        unsure = math.hypot(rate_sigma, step.spin_up * doubt_s / 2)
        jacobian[3:, at.DELAY] *= max(1 - (_CLEAR_RATE * rate_sigma) ** 2 / (rate @ rate + 1e-12), 0)
        jitter[:, :3] *= math.hypot(jitter_rad, _PERSISTENCE * unsure * doubt_s)
        return cls(
            x[at.POSITION] + arm + velocity * later_s,
            turn(rate * later_s) @ carrier @ turn(x[at.MOUNT]) @ extrinsics.carrier_from_camera,
            velocity,
            rate,
            math.hypot(rate_sigma, step.spin_up * _RATE_LAG_S),
            math.exp(x[at.FOCAL] - step.focal),
            jacobian,
            jitter,
        )
