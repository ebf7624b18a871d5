"""Tracked features, as points of the ground in the state.

Each has its own height. So roofs, trees and hills cost nothing, and the scale passes from old points to new ones
wherever the ground goes.
"""

import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.camera import Exposure
from geoloc_ros.estimation.state import State
from geoloc_ros.estimation.step import FEATURES, Features
from geoloc_ros.estimation.surface import WATCHED
from geoloc_ros.estimation.wobble import WAVES, Wobble
from geoloc_ros.geometry.attitude import cross_matrices

_GATE = 13.8  # chi-squared of two: a sound feature passes 999 times in 1,000
_ROUNDS = 4  # of taking the worst features out
_MEDIAN = 2 * math.log(2)  # of chi-squared of two
_NOISE_MEMORY = 0.8  # for each frame
_BEST, _UNTRIED, _WORST = 0.3, 1.5, 6.0  # a landmark's own noise, over the usual
_MOST_NOISE_PX = 1.5
_FEWEST = 5
_MIN_DESCENT = 0.2  # of a ray, for it to start a landmark
_COLUMNS = np.arange(at.LANDMARKS.start, at.LANDMARKS.stop).reshape(-1, 3)
_NOTHING = np.zeros((len(WATCHED), len(WATCHED)))


class Landmarks:
    def __init__(self, noise_px: float) -> None:
        self.noise_px = noise_px  # measured in flight, as vibration and blur set it
        self._own = np.ones(FEATURES)  # each landmark's noise over that. One on a tree is worse than one on a road.
        self.wobble = Wobble()
        self.nis: tuple[float, int] | None = None  # of the last update, and its degrees of freedom
        self.explained = _NOTHING  # what that took off the covariance of the states that `surface` watches

    def observe(self, state: State, exposure: Exposure, features: Features) -> bool:
        """Correct the state by the landmarks that are seen again. False if nearly all of them contradict it."""
        seen = np.zeros(FEATURES, bool)
        seen[features.slots] = state.ids[features.slots] == features.ids
        self.noise_px = max(self.noise_px, _least_px(state))
        depths = (state.landmarks - exposure.position) @ exposure.ned_from_camera[:, 2]
        depths += state.x[at.CARRIED] @ exposure.ned_from_camera[:2, 2]
        state.drop_landmarks(~seen | (depths < at.MIN_DROP_M / 2))
        known, self.nis, self.explained = np.flatnonzero(state.active[features.slots]), None, _NOTHING
        if len(known) < _FEWEST:
            return True
        residual, jacobian, _, jitter = _project(state, exposure, features, known, self.wobble)
        across = state.p @ jacobian.T
        spread = jacobian @ across + jitter @ jitter.T
        spread.flat[:: len(spread) + 1] += (
            self._own[features.slots[known]] * self.noise_px * features.pixel_rad
        ).repeat(2) ** 2
        rows, information = self._consistent(state, residual, spread, features.slots[known])
        refused = np.zeros(FEATURES, bool)
        refused[features.slots[known]] = True
        agreed = len(rows) >= max(2 * _FEWEST, len(known) // 2)
        if agreed:
            refused[features.slots[known[rows[::2] // 2]]] = False
            self.nis = float(residual[rows] @ information @ residual[rows]), len(rows)
            if state.own_tilt:  # the logged attitude is too rough to show it
                self.wobble = self.wobble.learned(jitter[rows, -WAVES:], residual[rows], information)
            held = slice(0) if state.own_tilt else at.MOUNT
            watched = across[WATCHED][:, rows]
            self.explained = watched @ information @ watched.T
            state.absorb(residual[rows], across[:, rows], spread[rows][:, rows], information, held)
        else:
            state.ids[refused] = -1  # the fault is not theirs alone, so they may start again
        state.drop_landmarks(refused)
        return agreed

    def _consistent(self, state: State, residual: Array, spread: Array, slots: Array) -> tuple[Array, Array]:
        """The rows of the features that agree with the state and with each other, and the inverse of their spread."""
        alone = _lengths2(residual, spread)
        rows = np.flatnonzero((alone < 2 * _GATE).repeat(2))
        information = np.zeros((0, 0))
        for attempt in range(_ROUNDS if len(rows) >= 2 * _FEWEST else 0):
            information = np.linalg.inv(spread[rows][:, rows])
            against_others = _lengths2(information @ residual[rows], information)
            typical = float(np.partition(against_others, len(rows) // 4)[len(rows) // 4]) / _MEDIAN
            limit = _GATE * max(typical, 1)
            if against_others.max() <= limit or attempt == _ROUNDS - 1:
                noise_px = self.noise_px * math.sqrt(_NOISE_MEMORY + (1 - _NOISE_MEMORY) * min(typical, 9))
                self.noise_px = min(max(noise_px, _least_px(state)), _MOST_NOISE_PX)
                self._grade(slots[rows[::2] // 2], against_others / 2 / max(typical, 1e-3))
                break
            rows = rows[(against_others <= max(limit, against_others.max() / 3)).repeat(2)]
        return rows, information

    def _grade(self, slots: Array, misfits: Array) -> None:
        """`misfits` are 1 on average for landmarks whose own noise is right."""
        own = self._own.copy()
        own[slots] *= np.sqrt(_NOISE_MEMORY + (1 - _NOISE_MEMORY) * misfits)
        self._own = own.clip(_BEST, _WORST)

    def start(self, state: State, exposure: Exposure, features: Features) -> None:
        """Make landmarks of the new features, which are taken to lie near the ground."""
        new = np.flatnonzero(state.ids[features.slots] != features.ids)
        if not len(new):
            return
        rays = features.rays[new] * (1, 1, exposure.zoom) @ exposure.ned_from_camera.T
        state.ids[features.slots[new]] = features.ids[new]
        steep = rays[:, 2] > _MIN_DESCENT * np.linalg.norm(rays, axis=1)
        new, rays = new[steep], rays[steep]
        if not len(new):
            return
        slots, x, height_m = features.slots[new], state.x, state.above_ground_m
        origin = np.append(exposure.position[:2], -state.terrain.elevation(x[at.PLACE]) - height_m)
        arms = state.terrain.intersect(origin, rays) - origin
        axis = exposure.ned_from_camera[:, 2]
        aside = arms[:, :2] - axis[:2] * (height_m / max(axis[2], _MIN_DESCENT))  # from the middle of the view
        drops = np.maximum(arms[:, 2] - aside @ x[at.GRADE], arms[:, 2] / 2)
        arms = rays * (np.maximum(drops, at.MIN_DROP_M) / rays[:, 2])[:, None]
        state.landmarks[slots] = exposure.position + arms - np.append(x[at.CARRIED], 0)
        # A point is fixed by its two rows in the image, and by a third that puts it on the ground.
        for _ in range(2):  # a Jacobian from before the point moved would seem to show the heading
            residual, jacobian, by_point, jitter = _project(state, exposure, features, new, self.wobble)
            solve = np.linalg.inv(np.concatenate([by_point, np.broadcast_to((0.0, 0, 1), (len(new), 1, 3))], 1))
            by_image, by_ground = solve[..., :2], solve[..., 2:]
            state.landmarks[slots] += (by_image @ residual.reshape(-1, 2, 1))[..., 0]
        jacobian[:, at.LANDMARKS] = 0
        derived = -by_image @ jacobian.reshape(-1, 2, at.SIZE)
        derived[..., at.TAKEOFF] += by_ground[..., 0]
        derived[..., at.GRADE] -= by_ground * aside[:, None]
        columns = _COLUMNS[slots]
        state.derive(columns.ravel(), derived.reshape(-1, at.SIZE))
        noise = state.noise
        depth = math.hypot(min(noise.things_m / height_m, noise.things_heights), noise.roughness, state.grade / 4)
        own = np.concatenate(
            [by_image * (self.noise_px * features.pixel_rad), by_ground * (depth * arms[:, 2, None, None])], 2
        )
        state.p[columns[:, :, None], columns[:, None]] += own @ own.swapaxes(1, 2)
        shared = (by_image @ jitter.reshape(len(new), 2, -1)).reshape(columns.size, -1)
        state.p[np.ix_(columns.ravel(), columns.ravel())] += shared @ shared.T
        state.active[slots] = True
        self._own = self._own.copy()
        self._own[slots] = _UNTRIED

    def creep(self, state: State, moved_m: float, height_m: float) -> None:
        """A feature is a patch, not a point. It slides as trees and roofs shift within it, which its noise shows."""
        noise = state.noise
        share = min(noise.creep_per_px * self.noise_px, noise.most_creep) if state.own_tilt else noise.logged_creep
        # The less sure the tilt, the worse the linearisation, whose error would pass for knowledge.
        share = np.hypot(share * self._own[state.active].repeat(3), noise.creep_per_tilt * state.sigma(at.TILT))
        if state.own_tilt:
            share = np.hypot(share, noise.creep_apart * (_apart_m(state).repeat(3) / height_m) ** 2)
        state.widen(_COLUMNS[state.active].ravel(), share * math.sqrt(moved_m * height_m))


def _apart_m(state: State) -> Array:
    """How far each landmark lies below the level of the rest. One that is far from it may be moving instead."""
    points = state.landmarks[state.active]
    depths_m = points[:, 2] + state.terrain.elevation(points[:, :2]) + points[:, :2] @ state.x[at.GRADE]
    return np.asarray(depths_m - np.median(depths_m) if len(points) else depths_m)


def _least_px(state: State) -> float:
    if state.own_tilt:
        return state.noise.least_feature_px
    return state.noise.logged_feature_px if state.logged.tilt_known else state.noise.unknown_tilt_feature_px


def _project(
    state: State, exposure: Exposure, features: Features, which: Array, wobble: Wobble
) -> tuple[Array, Array, Array, Array]:
    """Residuals (2N,), the Jacobian (2N, SIZE), its part (N, 2, 3) for each point, and the jitter (2N, M)."""
    slots, rows, count = features.slots[which], features.rows[which, None], len(which)
    arms = state.landmarks[slots] - exposure.position
    arms[:, :2] += state.x[at.CARRIED]
    crossed = cross_matrices(arms)
    sweep = (crossed @ exposure.rate - exposure.velocity) * rows  # for each second that the shutter takes
    seen = (arms + sweep * state.x[at.READOUT]) @ exposure.ned_from_camera
    depths = np.maximum(seen[:, 2:], at.MIN_DROP_M / 4)
    image = seen[:, :2] / depths
    axes = exposure.ned_from_camera.T
    by_point = (axes[:2] - image[:, :, None] * axes[2]) * (exposure.zoom / depths)[:, None]
    by_pose = np.concatenate([-by_point, by_point @ crossed], 2).reshape(-1, 6)
    jacobian = by_pose @ exposure.jacobian
    jacobian[:, at.CARRIED] = by_point[..., :2].reshape(-1, 2)
    jacobian[:, at.FOCAL] = expected = image.ravel() * exposure.zoom
    jacobian[:, at.READOUT] = (by_point @ sweep[:, :, None]).ravel()
    jacobian[np.arange(2 * count).reshape(-1, 2, 1), _COLUMNS[slots, None]] = by_point
    sheared = by_pose[:, 3:] * (rows.repeat(2, 0) * (state.x[at.READOUT] * exposure.rate_sigma))
    jitter = np.concatenate([by_pose @ exposure.jitter, sheared, wobble.jitter(by_pose[:, 3:], rows)], 1)
    return features.rays[which, :2].ravel() - expected, jacobian, by_point, jitter


def _lengths2(pairs: Array, matrix: Array) -> Array:
    """The squared length of each pair of values, under the inverse of its own (2, 2) block of `matrix`."""
    u, v, diagonal, b = pairs[::2], pairs[1::2], matrix.diagonal(), matrix.diagonal(1)[::2]
    a, c = diagonal[::2], diagonal[1::2]
    return np.asarray((c * u * u - 2 * b * u * v + a * v * v) / (a * c - b * b))
