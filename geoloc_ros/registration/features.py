"""Dense features: what a view and the map are compared by."""

from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from geoloc_ros.arrays import Array

CHANNELS = 8
STRIDE = 2  # image pixels along one side of a feature cell
MARGIN_PX = 40  # how far a cell's value reaches into the image: normalisation plus the network
_WINDOW = (13, 13)
_NOISE_FLOOR = 2.0  # grey levels; keeps sensor noise on water from being stretched into texture


def normalise(grey: Array, mask: Array) -> Array:
    """(H, W) uint8 and its (H, W) bool mask → float32 with local mean 0 and contrast 1, and 0 outside the mask."""
    valid = mask.astype(np.float32)
    share = cv2.divide(valid, cv2.blur(valid, _WINDOW) + np.float32(1e-6))
    image = grey * valid
    detail = image - cv2.blur(image, _WINDOW) * share
    return np.asarray(detail / cv2.sqrt(cv2.blur(detail * detail, _WINDOW) * share + np.float32(_NOISE_FLOOR**2)))


class DenseFeatures:
    """The weight-shared network, on one CPU thread."""

    def __init__(self, model: Path | bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def __call__(self, grey: Array, mask: Array) -> Array:
        """(H, W) uint8 and its mask, both sides even → (H/2, W/2, CHANNELS) float32.

        A cell's length is under 1 and says how far it can be trusted. Cells outside the mask are 0.
        """
        cells: Array = self._session.run(None, {"image": normalise(grey, mask)[None, None]})[0][0]
        return np.asarray(cv2.copyTo(cells, np.ascontiguousarray(mask[::STRIDE, ::STRIDE]).view(np.uint8)))
