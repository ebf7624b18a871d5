"""Training pairs for the dense network: a map window, and a view inside it that has been through another season."""

from dataclasses import dataclass

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.registration.features import STRIDE, normalise

MAP_PX = 96
VIEW_PX = 64


@dataclass(frozen=True)
class Place:
    """Aligned (H, W, 3) uint8 images of one place, one per date, and the range of their pixels per training pixel."""

    dates: list[Array]
    zoom: tuple[float, float]


def _smooth_noise(rng: np.random.Generator, knots: int, size: int) -> Array:
    return cv2.resize(rng.standard_normal((knots, knots), np.float32), (size, size), interpolation=cv2.INTER_CUBIC)


def _grey(rgb: Array, rng: np.random.Generator, change: float) -> Array:
    """Grey as another camera or season shows it: vegetation, and then each colour, gets a brightness of its own."""
    colour = rgb.astype(np.float32)
    grey = colour @ rng.dirichlet([3, 5, 2]).astype(np.float32)
    if rng.random() < change:
        greenness = colour @ np.array([-0.5, 1, -0.5], np.float32)
        grey += greenness * np.float32(rng.normal(0.5, 1.5))
    if rng.random() < change:
        soft = cv2.GaussianBlur(colour, (0, 0), 0.8)
        tone = rng.normal(0, 1 / 60) * np.ones(3) + rng.normal(0, 1 / 45, 3)
        wave = np.sin(soft @ tone.astype(np.float32) + np.float32(rng.uniform(0, 6.3)))
        grey = grey * np.float32(rng.uniform(0.4, 1)) + wave * np.float32(rng.uniform(5, 35)) + 30
    return np.asarray(grey)


def _weather(grey: Array, rng: np.random.Generator, change: float) -> Array:
    """Light, shadows, crops' texture, haze, blur and noise."""
    size = len(grey)
    if rng.random() < change:
        tall = cv2.GaussianBlur(grey, (0, 0), 1) - cv2.blur(grey, (15, 15))
        tall = (tall * rng.choice([-1, 1]) > rng.uniform(0.5, 1.2) * tall.std()).astype(np.float32)
        cast = np.roll(tall, tuple(rng.integers(-4, 5, 2)), (0, 1)) * (1 - tall)
        grey = grey * (1 - np.float32(rng.uniform(0.2, 0.6)) * cv2.GaussianBlur(cast, (0, 0), 0.6))
    if rng.random() < change:
        texture = _smooth_noise(rng, int(rng.integers(size // 6, size)), size)
        grey = grey + texture * (_smooth_noise(rng, 4, size) > 0) * np.float32(rng.uniform(1, 9))
    grey = grey * (1 + 0.1 * _smooth_noise(rng, 4, size))
    grey = 255 * (np.clip(grey, 0, 255) / 255) ** np.float32(np.exp(rng.normal(0, 0.3)))
    grey = (grey - grey.mean()) * np.float32(np.exp(rng.uniform(-1.1, 0.5))) + np.float32(rng.uniform(70, 160))
    if rng.random() < 0.5:
        grey = cv2.GaussianBlur(grey, (0, 0), rng.uniform(0.3, 1.3), sigmaY=rng.uniform(0.3, 1.3))
    grey = grey + rng.standard_normal(grey.shape, np.float32) * np.float32(rng.uniform(0, 2))
    return np.asarray(np.clip(grey, 0, 255).astype(np.uint8))


def _cut(image: Array, centre: Array, axes: Array, size: int, wobble: Array | float = 0.0) -> tuple[Array, Array]:
    """A square about `centre`, whose pixels step by the columns of `axes`; and its mask."""
    steps = np.arange(size, dtype=np.float32) - (size - 1) / 2
    grid = np.stack(np.meshgrid(steps, steps), -1) + wobble
    where = (grid @ axes.T + centre).astype(np.float32)
    step = float(np.linalg.norm(axes[:, 0]))
    if step > 1.4:
        where = cv2.resize(where, None, fx=2, fy=2)
    rgb = cv2.remap(image, where[..., 0], where[..., 1], cv2.INTER_LINEAR)
    rgb = cv2.resize(rgb, (size, size), interpolation=cv2.INTER_AREA)
    return rgb, cv2.erode(cv2.inRange(rgb, (0, 0, 0), (0, 0, 0)) ^ 255, np.ones((3, 3), np.uint8)) > 0


def _turn(angle: float) -> Array:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def draw_pair(place: Place, rng: np.random.Generator, augment: bool = True) -> tuple[Array, Array, Array]:
    """The normalised map window and view, and the view's top left corner in the window as (x, y) cells."""
    dates = rng.permutation(len(place.dates))
    zoom = np.exp(rng.uniform(*np.log(place.zoom)))
    axes = zoom * _turn(rng.uniform(0, 2 * np.pi)) * [1, rng.choice([-1, 1])]
    half = (np.array(place.dates[0].shape[1::-1]) - 1) / 2
    for _ in range(20):
        centre = half + np.maximum(half - 0.55 * MAP_PX * zoom, 0) * rng.uniform(-1, 1, 2)
        if place.dates[0][int(centre[1]), int(centre[0])].any():
            break
    offset = rng.uniform(-0.45, 0.45, 2) * (MAP_PX - VIEW_PX)
    error = _turn(rng.normal(0, 0.025)) * np.exp(rng.normal(0, 0.02))
    parallax = np.stack([_smooth_noise(rng, 7, VIEW_PX) for _ in "xy"], -1) * rng.uniform(0, 0.9)
    window = _cut(place.dates[dates[0]], centre, axes, MAP_PX)
    view = _cut(place.dates[dates[-1]], centre + axes @ offset, axes @ error, VIEW_PX, parallax)
    change = 0.8 if len(dates) == 1 else 0.3  # real dates have changed already
    images = [
        normalise(_weather(_grey(rgb, rng, change), rng, change) if augment else _grey(rgb, rng, 0), mask)
        for rgb, mask in (window, view)
    ]
    return images[0], images[1], (offset + (MAP_PX - VIEW_PX) / 2) / STRIDE
