"""From a track on the map's plane to a position on the Earth."""

import math
from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.estimation import matches
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.filter import Motion
from geoloc_ros.estimation.state import worst_sigma
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.navigation.calibration import Calibration
from geoloc_ros.navigation.integrity import REPORTED
from geoloc_ros.navigation.messages import Position
from geoloc_ros.navigation.track import FULL_SUPPORT, Track

_MAX_VELOCITY_SIGMA = 3.0  # m/s
_MIN_DESCENT = 0.05  # of a corner's ray, for it to count as meeting the ground
_MODEL_ERROR_M = 3.0  # of an elevation model's heights
_WEAK_HEIGHTS = 0.05  # for a track with the least support that is reported
_WARP_SHARE = 0.4  # where ground seems tilted the map is bent too, by this share of what such a tilt would do


@dataclass(frozen=True)
class Reporter:
    frame: LocalFrame
    camera: Camera
    axis: Array  # the optical axis, in the carrier's frame
    calibration: Calibration
    map_error_m: float
    takeoff_elevation_m: float | None

    def sigma_m(self, track: Track) -> float:
        """As it would be published."""
        return worst_sigma(track.state.p[at.PLACE, at.PLACE] + self._unmodelled(track))

    def position(self, track: Track, motion: Motion, confirmed: bool, mount_in_doubt: bool) -> Position:
        state = track.state
        pose, height_m = matches.pose_on_map(state, track.filter.exposure), state.above_ground_m
        velocity_sigma = math.hypot(
            worst_sigma(motion.covariance[at.GROUND_VELOCITY, at.GROUND_VELOCITY]), track.filter.drift.m_s
        )
        corners = self.camera.outline[::4] @ pose.ned_from_body.T
        points = np.vstack([motion.position[:2], state.terrain.intersect(pose.position, corners)[:, :2]])
        places = np.column_stack(self.frame.to_geodetic(*(points + self.calibration.map_offset_m).T))
        lat, lon = places[0].tolist()
        convergence = math.radians(self.frame.convergence_deg(lat, lon))
        true_from_plane = np.array([[1, -convergence], [convergence, 1]]) / math.hypot(1, convergence)
        covariance = (
            true_from_plane @ (motion.covariance[at.PLACE, at.PLACE] + self._unmodelled(track)) @ true_from_plane.T
        )
        if mount_in_doubt:  # if the mount is turned, so is the tilt
            tilt = math.hypot(*motion.carrier[:2, 2])
            covariance += np.eye(2) * (height_m * tilt * math.sin((track.heading_bias_rad or 0) / 2) * 2) ** 2
        north_m_s, east_m_s = (true_from_plane @ motion.velocity[:2]).tolist()
        vetted = track.estimator.vetted or not track.filter.inertial
        moving = confirmed and vetted and velocity_sigma < _MAX_VELOCITY_SIGMA
        down_m = float(motion.position[at.DOWN])
        takeoff_m = self.takeoff_elevation_m
        if takeoff_m is None and state.terrain.known:
            takeoff_m = float(state.x[at.TAKEOFF])
        return Position(
            lat,
            lon,
            -down_m,
            None if takeoff_m is None else takeoff_m - down_m,
            math.degrees(math.atan2(motion.carrier[1, 0], motion.carrier[0, 0]) + convergence) % 360,
            worst_sigma(covariance),
            covariance,
            self._height_sigma_m(track),
            (north_m_s, east_m_s, float(motion.velocity[2])) if moving else None,
            velocity_sigma if moving else None,
            places[1:] if corners[:, 2].min() > _MIN_DESCENT else None,
            height_m,
            state.own_tilt,
            confirmed,
        )

    def _unmodelled(self, track: Track) -> Array:
        """(2, 2): the errors of the place that the filter leaves out."""
        state, noise = track.state, track.state.noise
        axis = state.carrier @ self.axis
        slant = axis[:2] / max(axis[2], 0.5)  # errors of the mount and the focal length weigh most on an oblique view
        mount = noise.axes_rad if state.own_tilt else noise.unlearned_mount * self.calibration.mount_sigma_rad
        focal = 0 if state.own_tilt else noise.unlearned_focal_scale[self.calibration.focal_scale is not None]
        heights2 = mount**2 + (0 if state.own_tilt else track.tilt_doubt_rad**2 + track.warp_rad2 * _WARP_SHARE**2)
        if not track.proven:  # a weak match may rest on one corner of the view
            weakness = min(max((FULL_SUPPORT - track.support) / (FULL_SUPPORT - REPORTED), 0), 1)
            heights2 += (_WEAK_HEIGHTS * weakness**2) ** 2
        of_height = np.eye(2) * heights2 + np.outer(slant, slant) * (mount**2 + focal**2)
        fixed_m2 = self.map_error_m**2 + (track.spread_m / 2) ** 2
        return np.asarray(of_height * state.above_ground_m**2 + np.eye(2) * fixed_m2)

    def _height_sigma_m(self, track: Track) -> float:
        state = track.state
        if self.takeoff_elevation_m is not None or not state.terrain.known:
            return math.hypot(state.sigma(at.DOWN), state.noise.barometer_m)
        return math.hypot(state.above_ground_sigma_m, _MODEL_ERROR_M)
