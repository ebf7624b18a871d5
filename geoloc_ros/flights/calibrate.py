"""From one flight with GPS to a calibration."""

import math
from dataclasses import dataclass

from geoloc_ros.errors import InputError
from geoloc_ros.flights.calibration_fit import UNKNOWNS, Fit, fit
from geoloc_ros.flights.flight import Flight
from geoloc_ros.flights.sightings import Progress, collect
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.calibration import Calibration
from geoloc_ros.navigation.localizer import Localizer
from geoloc_ros.navigation.settings import Settings

_MIN_MATCHES = 4
_MAX_MISS_M, _MAX_MISS_HEIGHTS = 15.0, 0.05  # after the fit, or the GPS is not this flight's
_GPS_BIAS_M = 1.5  # what a receiver gets wrong for a whole flight, which the map's offset then inherits


@dataclass(frozen=True)
class Calibrated:
    calibration: Calibration
    fitted: Fit
    matches: int

    def __str__(self) -> str:
        fitted = self.fitted
        lines = [f"{self.matches} matches. Median from GPS: {fitted.before_m:.1f} m, now {fitted.after_m:.1f} m."]
        for name, unknown in UNKNOWNS.items():
            if name in fitted.values:
                lines.append(f"  {name:16}{fitted.values[name]:8.3f} ± {fitted.sigmas[name]:.3f}")
            else:
                lines.append(f"  {name:16}not determined, and left alone. {unknown.advice}")
        return "\n".join(lines)


def calibrate(flight: Flight, area: Map, settings: Settings, progress: Progress = lambda *_: None) -> Calibrated:
    """What `settings` and their own calibration hold is the starting point."""
    if not flight.truth:
        raise InputError(f"{flight.path} holds no GPS. Calibrating needs a flight with it, such as one in shadow mode.")
    # As a gimbal's, the matches of a camera that is mounted sideways are not refused.
    localizer = Localizer(area, flight.camera, settings.model_copy(update={"gimbal": True}), learn_focal=False)
    sightings = collect(flight, area, localizer, progress)
    matches = 0 if sightings is None else len(sightings.t_s)
    if sightings is None or matches < _MIN_MATCHES:
        raise InputError(
            f"{matches} frames with GPS matched the map, and calibrating needs {_MIN_MATCHES}. "
            "Run geoloc replay to see why."
        )
    earlier = localizer.calibration.model_dump(exclude_none=True)
    present = dict.fromkeys(UNKNOWNS, 0.0) | {"focal_scale": 1.0} | localizer.settings.model_dump() | earlier
    fitted = fit(sightings, present, area.terrain.known, flight.settings(settings).gimbal)
    if fitted.after_m > max(_MAX_MISS_M, _MAX_MISS_HEIGHTS * sightings.arms[:, 2].mean()):
        raise InputError(
            f"The matches stay {fitted.after_m:.0f} m from the GPS. "
            "Check that the log is this flight's, and its time offset."
        )
    found = {name: round(value, 4) for name, value in fitted.values.items()} | _remaining(fitted, area)
    try:
        return Calibrated(Calibration(**earlier | found), fitted, matches)
    except ValueError:
        raise InputError(f"The fit gave impossible values ({found}). Check the camera file and the log.") from None


def _remaining(fitted: Fit, area: Map) -> dict[str, float | str]:
    """The errors that are left, and the map that the offset belongs to."""
    left: dict[str, float | str] = {}
    tilts, offsets = {"mount_pitch_deg", "mount_roll_deg"}, {"map_north_m", "map_east_m"}
    if tilts <= set(fitted.values):
        left["mount_error_deg"] = round(max(fitted.sigmas[name] for name in tilts), 2)
    if offsets & set(fitted.values):
        left["map_id"] = area.id
    if offsets <= set(fitted.values):
        error_m = math.hypot(max(_GPS_BIAS_M, area.source_gsd_m / 2), max(fitted.sigmas[name] for name in offsets))
        left["map_error_m"] = round(error_m, 2)
    return left
