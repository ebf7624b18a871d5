"""A coarse search for the camera's delay. The filter alone finds it only from nearby, as aircraft rock within it."""

import math
from collections import deque

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.estimation.calibration import EARLIEST_S, LATEST_S, NEARBY_S, VIDEO_S
from geoloc_ros.sensors.preintegration import ImuBuffer

_APART_S = 0.02  # the delays that are tried
_BAND_S = np.array([0.15, 0.6])  # quicker changes are noise, and slower ones are our own travel
_MEMORY_S = 4.0
_PROOF_NATS, _MOST_LEFT = 20.0, 0.5  # the best delay must leave no more than this share of what the believed one leaves


class DelaySearch:
    """Correlates the image's rate with the gyro's, at each delay."""

    def __init__(self, imu: ImuBuffer, body_from_camera: Array, given_s: float) -> None:
        self._imu, self._delays_s = imu, given_s + np.arange(-EARLIEST_S, LATEST_S, _APART_S)
        self._flow_from_turn = body_from_camera @ np.array([[0, 1], [-1, 0], [0, 0]])
        self._waiting = deque[tuple[Array | None, float, float]]()  # for the samples that an early stamp needs
        self._means: Array | None = None  # over each of `_BAND_S`, of the rates that were seen and felt at each delay
        self._products, self._samples = np.zeros((3, len(self._delays_s))), 0.0

    def hear(self, flow: Array | None, from_s: float, to_s: float) -> None:
        """`flow` is the image's motion forward and right between two stamps, or None if it was not followed."""
        self._waiting.append((flow, from_s, to_s))
        while self._waiting and self._waiting[0][2] - self._delays_s[0] <= to_s:
            self._compare(*self._waiting.popleft())

    def _compare(self, flow: Array | None, from_s: float, to_s: float) -> None:
        gap_s, means, self._means = to_s - from_s, self._means, None
        turns = self._imu.turns(from_s - self._delays_s, to_s - self._delays_s) if gap_s <= VIDEO_S else None
        if flow is None or turns is None:
            return
        rates = np.array(np.broadcast_arrays(flow, turns @ self._flow_from_turn)) / gap_s
        means = np.array([rates, rates]) if means is None else means
        self._means = rates + (means - rates) * np.exp(-gap_s / _BAND_S)[:, None, None, None]
        (seen, felt), kept = self._means[0] - self._means[1], math.exp(-gap_s / _MEMORY_S)
        self._products = self._products * kept + np.sum([seen * seen, seen * felt, felt * felt], 2)
        self._samples = self._samples * kept + min(gap_s / _BAND_S[0], 1)

    def better_than(self, believed_s: float) -> float | None:
        """A delay that is far from this one, and beyond doubt fits better."""
        seen2, both, felt2 = self._products
        left = seen2 - np.maximum(both, 0) ** 2 / (felt2 + 1e-12) + 1e-12
        best, believed = left.argmin(), np.abs(self._delays_s - believed_s).argmin()
        share = left[best] / left[believed]
        far = abs(self._delays_s[best] - self._delays_s[believed]) > NEARBY_S
        proven = share < _MOST_LEFT and -self._samples * math.log(share) > _PROOF_NATS
        return float(self._delays_s[best]) if far and proven else None
