"""What the autopilot reports with each frame, and how it errs."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from geoloc_ros.arrays import Array
from geoloc_ros.sim.noise import Wander
from geoloc_ros.sim.options import Errors

_TILT_PERIOD_S, _HEADING_PERIOD_S = 40.0, 90.0
_BAROMETER_PERIOD_S = 15.0
_BAROMETER_WHITE = 0.3  # the share of the barometer's noise that is new in each sample
_SPIKE_EVERY_S = 10.0
_PITOT_NOISE = 0.4  # of the airspeed's error at 20 m/s
_PITOT_M_S = 20.0

PERFECT = Errors.model_validate({name: 0 for name in Errors.model_fields if name != "mount_error_deg"})


class Instruments:
    """The attitude estimate, the barometer and the pitot tube."""

    def __init__(self, errors: Errors, seed: int = 0) -> None:
        self._errors = errors
        self._rng = np.random.default_rng([seed, 1])
        compass_sign, height_sign = self._rng.choice([-1, 1], 2)
        self.compass_bias_deg = float(compass_sign * errors.compass_deg)
        self.height_scale = float(1 + height_sign * errors.height_share)
        self._tilt = Wander(self._rng, _TILT_PERIOD_S, 2)
        self._pressure = Wander(self._rng, _BAROMETER_PERIOD_S)
        self._rare = np.random.default_rng([seed, 7])
        self._heading = Wander(self._rare, _HEADING_PERIOD_S)
        self._pitot_sign = float(self._rare.choice([-1, 1]))
        self._spike_s = self._rare.exponential(_SPIKE_EVERY_S)

    def attitude(self, t_s: float, ned_from_body: Array) -> tuple[float, float, float]:
        """Yaw, pitch and roll in degrees."""
        drift = Rotation.from_euler("YX", self._tilt(t_s) * self._errors.tilt_deg, degrees=True).as_matrix()
        yaw, pitch, roll = angles_deg(ned_from_body @ drift)
        wander_deg = float(self._heading(t_s)[0]) * self._errors.heading_deg
        return (yaw + self.compass_bias_deg + wander_deg) % 360, pitch, roll

    def height(self, t_s: float, height_m: float) -> float:
        noise_m = (self._pressure(t_s)[0] + _BAROMETER_WHITE * self._rng.standard_normal()) * self._errors.barometer_m
        if self._errors.barometer_spike_m and t_s >= self._spike_s:
            self._spike_s = t_s + self._rare.exponential(_SPIKE_EVERY_S)
            noise_m += self._rare.choice([-1, 1]) * self._errors.barometer_spike_m
        return float(height_m * self.height_scale + noise_m)

    def airspeed(self, airspeed_m_s: float) -> float:
        share = self._errors.airspeed_share
        noise_m_s = _PITOT_NOISE * _PITOT_M_S * share * self._rare.standard_normal()
        return float(abs(airspeed_m_s * (1 + self._pitot_sign * share) + noise_m_s))


def angles_deg(ned_from_body: Array) -> tuple[float, float, float]:
    """Yaw in [0, 360), pitch and roll. The simulator shares no geometry with the localiser, so no error can cancel."""
    (forward_north, _, _), (forward_east, _, _), (forward_down, right_down, down_down) = ned_from_body.tolist()
    return (
        math.degrees(math.atan2(forward_east, forward_north)) % 360,
        math.degrees(math.atan2(-forward_down, math.hypot(forward_north, forward_east))),
        math.degrees(math.atan2(right_down, down_down)),
    )
