"""True airspeed from a pitot tube's pressure.

VFR_HUD is never used: without a tube, autopilots fill its airspeed from GPS and their estimate of the wind.
"""

import math

from geoloc_ros.sensors.telemetry import Series, in_hectopascals

_SEA_LEVEL_DENSITY = 1.225  # kg/m³
_GAP_S, _HOLD_S = 1.5, 0.5  # a slow link sends it once a second


def density(pressure_altitude_m: float) -> float:
    """In the International Standard Atmosphere. Air that is 15 °C warmer makes airspeed 2.5% more than we find."""
    return _SEA_LEVEL_DENSITY * math.pow(max(1 - pressure_altitude_m / 44330.77, 0.1), 4.25588)


def dynamic_pressure_pa(airspeed_m_s: float, pressure_altitude_m: float = 0.0) -> float:
    """For an indicated airspeed, leave the altitude at 0."""
    return density(pressure_altitude_m) * airspeed_m_s * abs(airspeed_m_s) / 2


def comes_from_pitot(static_pressure: float) -> bool:
    """Whether a differential pressure is a tube's, by the static one that came with it.

    ArduPilot's HIGHRES_IMU, which alone is in hectopascals, gives the barometer's change since the ground there.
    """
    return math.isfinite(static_pressure) and not in_hectopascals(static_pressure)


class Pitot:
    def __init__(self, keep_s: float | None = None) -> None:
        self._pressures = Series(1, _GAP_S, _HOLD_S, keep_s)

    def __len__(self) -> int:
        return len(self._pressures)

    def add(self, t_s: float, differential_pa: float) -> None:
        """An aircraft with no tube sends 0. Less is noise at rest, or tubes that are swapped."""
        if differential_pa > 0:
            self._pressures.add(t_s, differential_pa)

    def airspeed_m_s(self, t_s: float, pressure_altitude_m: float) -> float | None:
        pressure = self._pressures.at(t_s)
        return None if pressure is None else math.sqrt(2 * pressure[0] / density(pressure_altitude_m))
