"""What the aircraft's instruments report, and how they err."""

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.attitude import angles, rotation
from geoloc_ros.sim.noise import Wander
from geoloc_ros.sim.options import Errors

_TILT_PERIOD_S = 40.0
_BAROMETER_PERIOD_S = 15.0
_BAROMETER_WHITE = 0.3  # the share of the barometer's noise that is new in each sample

PERFECT = Errors.model_validate({name: 0 for name in Errors.model_fields if name != "mount_error_deg"})


class Instruments:
    """The attitude estimate and the barometer."""

    def __init__(self, errors: Errors, seed: int = 0) -> None:
        self._errors = errors
        self._rng = np.random.default_rng([seed, 1])
        compass_sign, height_sign = self._rng.choice([-1, 1], 2)
        self.compass_bias_deg = float(compass_sign * errors.compass_deg)
        self.height_scale = float(1 + height_sign * errors.height_share)
        self._tilt = Wander(self._rng, _TILT_PERIOD_S, 2)
        self._pressure = Wander(self._rng, _BAROMETER_PERIOD_S)

    def attitude(self, t_s: float, ned_from_body: Array) -> tuple[float, float, float]:
        """Yaw, pitch and roll in degrees."""
        drift = rotation(0, *self._tilt(t_s) * self._errors.tilt_deg)
        yaw, pitch, roll = angles(ned_from_body @ drift)
        return (yaw + self.compass_bias_deg) % 360, pitch, roll

    def height(self, t_s: float, height_m: float) -> float:
        noise = self._pressure(t_s)[0] + _BAROMETER_WHITE * self._rng.standard_normal()
        return float(height_m * self.height_scale + noise * self._errors.barometer_m)
