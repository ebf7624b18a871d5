"""Fitting the mount, the focal length, the delay and the map's offset, and finding which of them a flight determines.

They mimic each other: on a straight line a forward tilt, a late image and a shifted map are the same thing. So all are
fitted together, and one that stays uncertain is held near its present value, the worst first, until the rest are firm.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from geoloc_ros.arrays import Array
from geoloc_ros.estimation.noise import NOISE
from geoloc_ros.flights.sightings import MAX_GAP_S, Sightings
from geoloc_ros.geometry.attitude import rotation


@dataclass(frozen=True)
class Unknown:
    """Sigmas: before the fit, when it is left alone, and the largest that counts as determined."""

    wide: float
    usual: float
    enough: float
    advice: str


_TURN = "Fly legs in at least three directions."
UNKNOWNS = {
    "mount_yaw_deg": Unknown(30, 1.5, 1.0, "It looks like a compass error unless the camera tilts a good deal."),
    "mount_pitch_deg": Unknown(15, 1.5, 0.7, _TURN),
    "mount_roll_deg": Unknown(15, 1.5, 0.7, _TURN),
    "focal_scale": Unknown(0.2, 0.01, 0.015, "It looks like a height error unless the camera tilts a good deal."),
    "delay_s": Unknown(0.5, 0.03, 0.04, "It needs video with turns and changes of speed."),
    "map_north_m": Unknown(30, 3, 1.5, _TURN),
    "map_east_m": Unknown(30, 3, 1.5, _TURN),
}
_PLAINLY_OFF = 3.5  # sigmas from its present value, at which a rough estimate beats leaving it alone
_GPS_M, _GPS_S = 2.0, 8.0  # a receiver's error, and how long it lasts
_STEP_M, _STEP_RAD = 0.6, math.radians(0.4)  # the change in the errors between neighbouring matches
_HEADING_RAD = math.radians(2)
_RELIEF_HEIGHTS = 0.15  # of the ground from take-off's level, with no elevation model


@dataclass(frozen=True)
class Fit:
    values: dict[str, float]  # of the unknowns that are determined
    sigmas: dict[str, float]
    before_m: float  # the median distance from match to GPS
    after_m: float


class _Model:
    """Parameters: the unknowns, then the compass's bias, take-off's elevation and the barometer's scale."""

    def __init__(self, sightings: Sightings, focal_scale: float, terrain_known: bool) -> None:
        self._seen, self._focal_scale = sightings, focal_scale
        self.range_m = np.linalg.norm(sightings.arms, axis=1)
        gaps_s = np.diff(sightings.t_s, prepend=-math.inf)
        moved_m = np.linalg.norm(np.diff(sightings.anchors, axis=0, prepend=math.inf), axis=1)
        self._time_weight = np.sqrt(np.minimum(gaps_s / _GPS_S, 1))
        self._ground_weight = np.sqrt(np.minimum(moved_m / (NOISE.slope_span_heights * self.range_m), 1))
        self._step_weight = (gaps_s[1:] <= MAX_GAP_S) * np.sqrt(np.minimum(gaps_s[1:], 1))
        self._tilt_rad = np.where(sightings.has_tilt, NOISE.drift_rad, NOISE.unknown_tilt_rad)
        self._relief = 0.02 if terrain_known else 0.06

    def compare(self, parameters: Array) -> tuple[Array, Array, Array, Array]:
        """For each match: metres from GPS (N, 2), and its misses in heading, in tilt (N, 2) and in height."""
        seen = self._seen
        *mount, focal_scale, delay_s, north_m, east_m, compass_rad, takeoff_m, height_scale = parameters
        readings = seen.readings.earlier(seen.t_s, delay_s)
        measured = Rotation.from_euler("ZYX", readings[:, 1:], degrees=True).as_matrix() @ rotation(*mount)
        between = seen.attitudes @ measured.transpose(0, 2, 1)
        heading = np.arctan2(between[:, 1, 0] - between[:, 0, 1], between[:, 0, 0] + between[:, 1, 1])
        attitudes = Rotation.from_rotvec(heading[:, None] * (0, 0, 1)).as_matrix() @ measured
        tilts = Rotation.from_matrix(seen.attitudes @ attitudes.transpose(0, 2, 1)).as_rotvec()[:, :2]
        arms = seen.arms * (1, 1, focal_scale / self._focal_scale)
        cameras = seen.anchors - np.einsum("nij,nj->ni", attitudes, arms)
        misses = cameras[:, :2] + (north_m, east_m) - seen.gps.earlier(seen.t_s, delay_s)
        heights = -cameras[:, 2] - takeoff_m - readings[:, 0] * (1 + height_scale)
        return misses, _wrapped(heading - compass_rad) * seen.has_compass, tilts, heights

    def residuals(self, parameters: Array) -> Array:
        """In sigmas, with errors that last counted once. Large ones are shrunk first, as if by Cauchy's loss."""
        misses, headings, tilts, heights = self.compare(parameters)
        place_m = np.hypot(_GPS_M, self._tilt_rad * self.range_m)[:, None]
        step_m = np.hypot(_STEP_M, self._tilt_rad * self.range_m / 2)[1:, None]
        tilt_rad = np.hypot(NOISE.slope_rad, self._tilt_rad)[:, None]
        parts = (
            (misses / place_m, self._time_weight),
            (np.diff(misses, axis=0) / step_m, self._step_weight),
            (headings[:, None] / _HEADING_RAD, self._time_weight),
            (_wrapped(np.diff(headings))[:, None] / _STEP_RAD, self._step_weight),
            (tilts / tilt_rad, self._ground_weight),
            ((heights / (self._relief * self.range_m))[:, None], self._ground_weight),
        )
        return np.concatenate([(3 * np.arcsinh(sigmas / 3) * weight[:, None]).ravel() for sigmas, weight in parts])


def _wrapped(angles_rad: Array) -> Array:
    return np.asarray((angles_rad + math.pi) % math.tau - math.pi)


def fit(sightings: Sightings, present: dict[str, float], terrain_known: bool, gimbal: bool) -> Fit:
    """`present` holds each unknown's value as the matches were made."""
    model, count = _Model(sightings, present["focal_scale"], terrain_known), len(UNKNOWNS)
    nominal = np.array([*(present[name] for name in UNKNOWNS), 0, 0, 0])
    before_m = _median_m(model, nominal)
    start = nominal.copy()
    bias_rad = float(np.angle(np.exp(1j * model.compare(nominal)[1][sightings.has_compass]).sum()))
    # A fixed camera that is a quarter turn from the compass is mounted so. Anything less may be the compass.
    start[0] += 0 if gimbal else 90 * round(math.degrees(bias_rad) / 90)
    start[count] = _wrapped(bias_rad - np.radians(start[0] - nominal[0]))
    takeoff_sigma = 1e4 if terrain_known else _RELIEF_HEIGHTS * float(np.median(model.range_m))
    centre, start[count + 1] = start.copy(), np.median(model.compare(start)[3])
    names, enough = list(UNKNOWNS), np.array([unknown.enough for unknown in UNKNOWNS.values()])
    priors = np.array([*(u.wide for u in UNKNOWNS.values()), 2 * NOISE.compass_rad, takeoff_sigma, NOISE.height_scale])
    held = np.zeros(count, bool)
    while True:
        result = least_squares(
            lambda scaled: np.append(model.residuals(centre + scaled * priors), scaled), (start - centre) / priors
        )
        start = centre + result.x * priors
        sigmas = (np.sqrt(np.diag(np.linalg.inv(result.jac.T @ result.jac))) * priors)[:count]
        plain = np.abs(start - centre)[:count] > _PLAINLY_OFF * sigmas
        doubt = np.where(held | plain, 0, sigmas / enough)
        if doubt.max() <= 1:
            break
        worst = int(doubt.argmax())
        held[worst], priors[worst] = True, UNKNOWNS[names[worst]].usual
    final = np.where(held, centre[:count], start[:count])
    values = {name: float(final[i]) for i, name in enumerate(names) if final[i] != nominal[i]}
    after_m = _median_m(model, np.append(final, start[count:]))
    return Fit(values, dict(zip(names, sigmas.tolist(), strict=True)), before_m, after_m)


def _median_m(model: _Model, parameters: Array) -> float:
    return float(np.median(np.linalg.norm(model.compare(parameters)[0], axis=1)))
