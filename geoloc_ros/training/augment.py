"""The papers' augmentations."""

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.training.data import Picture
from geoloc_ros.training.recipe import Augment
from geoloc_ros.training.seasons import another_season

_PAD_SHARE = 0.04  # of the side: 10 pixels at 256


def _quarter_turned(picture: Picture, turns: int, flip: bool) -> Picture:
    return Picture(*(np.ascontiguousarray(np.rot90(part[:, ::-1] if flip else part, turns)) for part in picture))


def _turned_and_cropped(picture: Picture, rng: np.random.Generator) -> Picture:
    rgb, mask = _quarter_turned(picture, 0, rng.random() < 0.5)
    side = len(rgb)
    warp = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, rng.uniform(0, 360), 1)
    warp[:, 2] += rng.uniform(-_PAD_SHARE, _PAD_SHARE, 2) * side
    rgb, valid = (
        cv2.warpAffine(part, warp, (side, side), borderMode=cv2.BORDER_REFLECT) for part in (rgb, mask.astype(np.uint8))
    )
    return Picture(rgb, valid > 0)


def _jittered(rgb: Array, amount: float, rng: np.random.Generator) -> Array:
    brightness, contrast, saturation = rng.uniform(1 - amount, 1 + amount, 3)
    hue = cv2.Rodrigues(np.full(3, rng.uniform(-amount, amount) * np.pi / np.sqrt(3)))[0]  # about the grey axis
    mixing = brightness * contrast * hue @ (saturation * np.eye(3) + (1 - saturation) / 3)
    return np.asarray(cv2.transform(rgb, np.column_stack([mixing, [brightness * (1 - contrast) * rgb.mean()] * 3])))


def _dropped(mask: Array, rng: np.random.Generator) -> Array:
    """Holes on a grid, or a few at random. They are masked, so that colour transfer does not count them."""
    side, mask = len(mask), mask.copy()
    if rng.random() < 0.5:
        period = rng.integers(side // 10, side // 4)
        rows, columns = ((np.arange(side) + rng.integers(period)) % period < 0.4 * period for _ in range(2))
        mask[np.ix_(rows, columns)] = False
    else:
        for _ in range(rng.integers(4, 10)):
            (top, left), (rows, columns) = rng.integers(side, size=2), rng.integers(side // 10, side // 5, 2)
            mask[top : top + rows, left : left + columns] = False
    return mask


def augmented(drone: Picture, satellite: Picture, how: Augment, rng: np.random.Generator) -> tuple[Picture, Picture]:
    if how.paired_turns:
        turns, flip = int(rng.integers(4)), rng.random() < 0.5
        drone, satellite = _quarter_turned(drone, turns, flip), _quarter_turned(satellite, turns, flip)
    if how.satellite_turns:
        satellite = _turned_and_cropped(satellite, rng)

    def alone(picture: Picture, ground: bool) -> Picture:
        rgb, mask = picture
        if how.seasons:
            rgb = another_season(rgb, rng, ground)
        if how.jitter:
            rgb = _jittered(rgb, how.jitter, rng)
        return Picture(rgb, _dropped(mask, rng) if rng.random() < how.dropout else mask)

    return alone(drone, True), alone(satellite, rng.random() < 0.3)
