"""Rotations. The body frame is forward-right-down. A camera looks along its down axis, the image's top forward."""

import math

import cv2
import numpy as np
from transforms3d import euler

from geoloc_ros.arrays import Array


def rotation(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Array:
    """`ned_from_body` (3, 3) for a yaw clockwise from north, a pitch nose-up and a roll right-wing-down."""
    return np.asarray(euler.euler2mat(math.radians(yaw_deg), math.radians(pitch_deg), math.radians(roll_deg), "rzyx"))


def angles(ned_from_body: Array) -> tuple[float, float, float]:
    """The inverse of `rotation`, with yaw in [0, 360)."""
    yaw, pitch, roll = map(math.degrees, euler.mat2euler(ned_from_body, "rzyx"))
    return yaw % 360, pitch, roll


def turn(vector_rad: Array | tuple[float, ...]) -> Array:
    """The (3, 3) rotation about a vector by its length."""
    return np.asarray(cv2.Rodrigues(np.asarray(vector_rad, float))[0])


def turn_vector(matrix: Array) -> Array:
    """The inverse of `turn`."""
    return np.asarray(cv2.Rodrigues(matrix)[0][:, 0])


def yaw_between(first: Array, second: Array) -> float:
    """The turn about down, in radians, from one `ned_from_body` to another of nearly the same tilt."""
    relative = second @ first.T
    return math.atan2(relative[1, 0] - relative[0, 1], relative[0, 0] + relative[1, 1])


def wrap(angle_rad: float) -> float:
    """The same angle in [-pi, pi)."""
    return (angle_rad + math.pi) % math.tau - math.pi


_GENERATORS = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2).reshape(3, 9)


def cross_matrices(vectors: Array) -> Array:
    """(..., 3) → (..., 3, 3): the matrices that take each vector's cross product with what follows them."""
    return np.asarray((vectors @ _GENERATORS).reshape(*vectors.shape, 3))
