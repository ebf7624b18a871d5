"""From a track on the map's plane to a position on the Earth."""

import math
from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.navigation import noise
from geoloc_ros.navigation.calibration import Calibration
from geoloc_ros.navigation.filter import DOWN, HEIGHT_SCALE, PLACE, TAKEOFF, VELOCITY, worst_sigma
from geoloc_ros.navigation.integrity import REPORTED
from geoloc_ros.navigation.messages import Position
from geoloc_ros.navigation.track import FULL_SUPPORT, Track

_MAX_VELOCITY_SIGMA = 3.0  # m/s
_MIN_DESCENT = 0.05  # of a corner's ray, for it to count as meeting the ground
_MODEL_ERROR_M = 3.0  # of an elevation model's heights


@dataclass(frozen=True)
class Reporter:
    frame: LocalFrame
    camera: Camera
    calibration: Calibration
    map_error_m: float
    takeoff_elevation_m: float | None

    def sigma_m(self, track: Track) -> float:
        return math.hypot(track.sigma_m, self.map_error_m)

    def position(self, track: Track, confirmed: bool, mount_in_doubt: bool) -> Position:
        """At the frame's stamp, though a calibration may say that the image is older."""
        estimator, delay_s = track.filter, self.calibration.delay_s or 0
        x, p, pose = estimator.x, estimator.p, estimator.pose
        velocity_sigma = worst_sigma(p[3:5, 3:5])
        corners = self.camera.outline[::4] @ pose.ned_from_body.T
        points = np.vstack([x[PLACE] + x[3:5] * delay_s, estimator.terrain.intersect(pose.position, corners)[:, :2]])
        places = np.column_stack(self.frame.to_geodetic(*(points + self.calibration.map_offset_m).T))
        lat, lon = places[0].tolist()
        convergence = math.radians(self.frame.convergence_deg(lat, lon))
        true_from_plane = np.array([[1, -convergence], [convergence, 1]]) / math.hypot(1, convergence)
        extra_m2 = self.map_error_m**2 + (velocity_sigma * delay_s) ** 2
        extra_m2 += (track.tilt_doubt_rad**2 + track.warp_rad2 * noise.WARP_SHARE**2) * estimator.above_ground_m**2
        extra_m2 += (track.spread_m / 2) ** 2
        if not track.proven:  # a weak match may rest on one corner of the view
            weakness = min(max((FULL_SUPPORT - track.support) / (FULL_SUPPORT - REPORTED), 0), 1)
            extra_m2 += (noise.WEAK_HEIGHTS * weakness**2 * estimator.above_ground_m) ** 2
        if mount_in_doubt:  # if the mount is turned, so is the tilt
            tilt = math.hypot(*estimator.carrier[:2, 2])
            extra_m2 += (estimator.above_ground_m * tilt * math.sin((track.heading_bias_rad or 0) / 2) * 2) ** 2
        covariance = true_from_plane @ p[PLACE, PLACE] @ true_from_plane.T + np.eye(2) * extra_m2
        covariance += self._unlearned(pose.ned_from_body[:, 2]) * estimator.above_ground_m**2
        north_m_s, east_m_s = (true_from_plane @ x[3:5]).tolist()
        moving = confirmed and velocity_sigma < _MAX_VELOCITY_SIGMA
        return Position(
            lat,
            lon,
            float(-x[DOWN]),
            self._altitude_m(track),
            math.degrees(math.atan2(estimator.carrier[1, 0], estimator.carrier[0, 0]) + convergence) % 360,
            worst_sigma(covariance),
            covariance,
            self._height_sigma_m(track),
            (north_m_s, east_m_s, float(x[VELOCITY][2])) if moving else None,
            velocity_sigma if moving else None,
            places[1:] if corners[:, 2].min() > _MIN_DESCENT else None,
            estimator.above_ground_m,
        )

    def _unlearned(self, axis_ned: Array) -> Array:
        """(2, 2) for a height of 1: what errors of the mount and the focal length would do, for this optical axis."""
        slant = axis_ned[:2] / max(axis_ned[2], 0.5)
        focal = noise.FOCAL_SCALE if self.calibration.focal_scale is None else noise.CALIBRATED_FOCAL_SCALE
        mount = noise.UNLEARNED_MOUNT * self.calibration.mount_sigma_rad
        return np.asarray(np.eye(2) * mount**2 + np.outer(slant, slant) * (mount**2 + focal**2))

    def _altitude_m(self, track: Track) -> float | None:
        if self.takeoff_elevation_m is not None:
            return self.takeoff_elevation_m - float(track.filter.x[DOWN])
        return track.filter.altitude_m if track.filter.terrain.known else None

    def _height_sigma_m(self, track: Track) -> float:
        x, p = track.filter.x, track.filter.p
        if self.takeoff_elevation_m is not None or not track.filter.terrain.known:
            return math.sqrt(p[DOWN, DOWN] + (noise.HEIGHT_SCALE * x[DOWN]) ** 2 + noise.BAROMETER_M**2)
        parts, weights = [TAKEOFF, DOWN, HEIGHT_SCALE], np.array([1, -1, -x[DOWN]])
        return math.sqrt(weights @ p[np.ix_(parts, parts)] @ weights + _MODEL_ERROR_M**2)
