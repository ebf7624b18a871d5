"""Makes a picture look as if it were taken in another season, in other weather, by another camera."""

import cv2
import numpy as np

from geoloc_ros.arrays import Array

_GREY = np.array([0.3, 0.59, 0.11], np.float32)
# What green ground turns into, as multiples of its brightness.
_FOLIAGE = np.array(
    [
        [1.45, 1.2, 0.85],  # dry
        [1.05, 0.9, 0.75],  # bare
        [0.75, 1.3, 0.55],  # lush
        [1.5, 0.95, 0.5],  # autumn
        [0.55, 0.7, 0.55],  # dark
        [2.1, 0.8, 0.9],  # near-infrared false colour
        [2.1, 2.1, 2.2],  # snow, or near-infrared grey
    ],
    np.float32,
)


def _blotches(rng: np.random.Generator, knots: int, side: int) -> Array:
    """(side, side, 1) noise that varies over a `knots`-th of the picture."""
    noise = rng.standard_normal((knots, knots), np.float32)
    return cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)[..., None]


def _grey(image: Array) -> Array:
    return cv2.transform(image, _GREY[None])[..., None]


def _ground(image: Array, rng: np.random.Generator) -> Array:
    """Vegetation changes colour, and each kind of surface, such as one field's crop, changes by itself."""
    side, soft = len(image), cv2.GaussianBlur(image, (0, 0), 1.0)
    if rng.random() < 0.6:
        green = cv2.transform(soft, np.array([[-0.5, 1, -0.5]], np.float32))[..., None]
        share = np.clip((green - np.float32(np.quantile(green[::4, ::4], rng.uniform(0.2, 0.8)))) / 6 + 0.5, 0, 1)
        share *= np.clip(np.float32(rng.uniform(0.4, 1)) + 0.25 * _blotches(rng, 5, side), 0, 1)
        image = image + share * (_grey(image) * _FOLIAGE[rng.integers(len(_FOLIAGE))] - image)
    if rng.random() < 0.5:
        tone = rng.normal(0, 1 / 90) + rng.normal(0, 1 / 45, (1, 3))
        wave = np.sin(cv2.transform(soft, tone)[..., None] + np.float32(rng.uniform(0, 2 * np.pi)))
        image = image + wave * (rng.uniform(4, 24) * rng.normal(1, 0.3, 3)).astype(np.float32)
    if rng.random() < 0.3:  # rows, tracks and furrows that the other date lacks
        texture = _blotches(rng, int(rng.integers(side // 5, side)), side)
        image = image + texture * (_blotches(rng, 4, side) > 0) * np.float32(rng.uniform(2, 10))
    return image


def _light(image: Array, rng: np.random.Generator) -> Array:
    side = len(image)
    if rng.random() < 0.5:  # what stands out from its surroundings casts a shadow
        grey = _grey(image)
        relief = (cv2.GaussianBlur(grey, (0, 0), 1.5) - cv2.blur(grey, (21, 21))) * int(rng.choice([-1, 1]))
        tall = (relief > rng.uniform(0.4, 1.1) * relief.std()).astype(np.float32)
        shadow = cv2.blur(np.roll(tall, tuple(rng.integers(-5, 6, 2)), (0, 1)) * (1 - tall), (2, 2))
        image = image * (1 - np.float32(rng.uniform(0.2, 0.65)) * shadow[..., None])
    image = np.clip(image * (1 + np.float32(rng.uniform(0, 0.15)) * _blotches(rng, 3, side)), 0, 255)
    if rng.random() < 0.3:
        haze = np.clip(np.float32(rng.uniform(0.1, 0.55)) + 0.07 * _blotches(rng, 3, side), 0, 1)
        image = image + haze * (rng.normal(205, 12, 3).astype(np.float32) - image)
    return np.asarray(image)


def _camera(image: Array, rng: np.random.Generator) -> Array:
    saturation = 0 if rng.random() < 0.12 else rng.uniform(0.5, 1.5)
    mixing = saturation * (np.eye(3) + rng.normal(0, 0.04, (3, 3))) + (1 - saturation) * _GREY
    image = cv2.transform(image, mixing * np.exp(rng.normal(0, 0.15)))
    if rng.random() < 0.5:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.5), sigmaY=rng.uniform(0.3, 1.5))
    elif rng.random() < 0.5:
        image = image + np.float32(rng.uniform(0.3, 1.2)) * (image - cv2.GaussianBlur(image, (0, 0), 1.5))
    image = image + _blotches(rng, len(image), len(image)) * np.float32(rng.uniform(0, 3))
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.25))
    return np.asarray(cv2.LUT(np.clip(image, 0, 255).astype(np.uint8), curve.round().astype(np.uint8)))


def another_season(rgb: Array, rng: np.random.Generator, ground: bool = True) -> Array:
    """(S, S, 3) uint8 → the same. Without `ground`, only the light and the camera change."""
    image = rgb.astype(np.float32)
    return _camera(_light(_ground(image, rng) if ground else image, rng), rng)
