"""A calibration as the estimator's priors, and what the estimator has learned as a calibration."""

import math

from geoloc_ros.arrays import Array
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.calibration import Priors
from geoloc_ros.estimation.filter import Filter
from geoloc_ros.estimation.noise import NOISE
from geoloc_ros.geometry.attitude import angles, turn
from geoloc_ros.navigation.calibration import Calibration


def priors(calibration: Calibration, learn_focal: bool) -> Priors:
    return Priors(
        calibration.mount_sigma_rad,
        NOISE.focal_scale[calibration.focal_scale is not None] * learn_focal,
        calibration.delay_s or 0.0,
        NOISE.delay_s[calibration.delay_s is not None],
        calibration.readout_s or 0.0,
        NOISE.readout_s[calibration.readout_s is not None],
    )


def learned(given: Calibration, estimator: Filter, mount: Array) -> Calibration | None:
    """`given`, with each value that is now known as well as a calibration is taken to know it.

    Only with an IMU that is fixed to the camera: against the autopilot's attitude, its errors would be saved too.
    """
    state = estimator.state
    if not (state.own_tilt and estimator.calibration.timing_open):
        return None
    found = {
        name: value
        for name, value, index, (_, sigma) in (
            ("focal_scale", (given.focal_scale or 1) * math.exp(state.x[at.FOCAL]), at.FOCAL, NOISE.focal_scale),
            ("delay_s", state.x[at.DELAY], at.DELAY, NOISE.delay_s),
            ("readout_s", state.x[at.READOUT], at.READOUT, NOISE.readout_s),
        )
        if state.sigma(index) < sigma / 2
    }
    mount_rad = max(state.sigma(at.MOUNT_TILT), state.sigma(at.MOUNT.stop - 1))
    if mount_rad < NOISE.least_mount_rad:
        yaw, pitch, roll = angles(turn(state.x[at.MOUNT]) @ mount)
        found |= {"mount_yaw_deg": math.remainder(yaw, 360), "mount_pitch_deg": pitch, "mount_roll_deg": roll}
        found["mount_error_deg"] = math.degrees(math.hypot(mount_rad, NOISE.axes_rad))
    try:
        return (
            Calibration(**given.model_dump() | {name: round(value, 4) for name, value in found.items()})
            if found
            else None
        )
    except ValueError:
        return None
