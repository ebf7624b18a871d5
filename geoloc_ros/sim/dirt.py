"""What stays fixed in the image while the ground moves: rain drops, dirt, a smudge and a landing leg."""

import math

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.sim.compiled import compiled
from geoloc_ros.sim.noise import fractal

_DEFOCUS = 4  # what shows through a drop or a smudge is the image shrunk by this
_DROP_RADII = 0.018, 0.048  # of the root of the image's area: 60 such drops cover a fifth of it
_DROP_POWER = -3.0  # a drop is a strong lens, and shows a wide view upside down
_LEG_SHARE, _DIRT_SHARE = 0.35, 0.25  # of the clutter. The smudge is the rest
_DIRT_RGB, _LEG_GREY, _HAZE_GREY = (58, 48, 38), 30, 170


class Dirt:
    """Each pixel becomes `sharp` × itself + `soft` × the defocused image at `source` + `paint`."""

    def __init__(self, rows: int, columns: int, drops: int, clutter: float, seed: int) -> None:
        self._pixels = np.dstack(np.meshgrid(np.arange(columns), np.arange(rows))).astype(np.float32)
        self._source = self._pixels.copy()
        # Sharp, soft, and the paint's red, green and blue.
        self._mix = np.zeros((rows, columns, 5), np.float32)
        self._mix[..., 0] = 1
        rng = np.random.default_rng([seed, 41])
        if clutter:
            self._add_clutter(rng, clutter)
        for _ in range(drops):
            self._add_drop(rng)
        self._touched = np.flatnonzero(self._mix[..., 0] < 0.995)
        self._small = max(columns // _DEFOCUS, 2), max(rows // _DEFOCUS, 2)
        source = (self._source.reshape(-1, 2)[self._touched] + 0.5) * np.divide(self._small, (columns, rows)) - 0.5
        source = np.clip(source, 0, np.subtract(self._small, 1.001))
        self._recipes = np.hstack([self._mix.reshape(-1, 5)[self._touched], source]).astype(np.float32)

    def over(self, image: Array) -> Array:
        """Changes the image in place."""
        soft = cv2.GaussianBlur(cv2.resize(image, self._small, interpolation=cv2.INTER_AREA), (5, 5), 0)
        _mix(image.reshape(-1, 3), soft, self._touched, self._recipes)
        return image

    def _add_drop(self, rng: np.random.Generator) -> None:
        size = np.array(self._mix.shape[1::-1])
        centre, radius = rng.uniform(0, size), rng.uniform(*_DROP_RADII) * math.sqrt(size.prod())
        radii = radius * rng.uniform(0.87, 1.15) ** np.array([1, -1])
        (left, top), (right, bottom) = np.maximum(centre - radii - 1, 0).astype(int), (centre + radii + 2).astype(int)
        box = np.s_[top:bottom, left:right]
        offsets = self._pixels[box] - centre
        out = np.linalg.norm(offsets / radii, axis=-1)
        inside = np.clip((1 - out) * radius + 0.5, 0, 1)
        glint = np.exp(-(np.linalg.norm(offsets / radii - (-0.35, -0.4), axis=-1) ** 2) / 0.012) * 0.8
        passed = (1 - 0.7 * np.minimum(out, 1) ** 8) * (1 - glint)  # the rim reflects light away
        self._cover(inside, np.dstack([0 * out, passed, *[255 * glint] * 3]), box)
        self._source[box][inside > 0] = (centre + offsets * _DROP_POWER)[inside > 0]

    def _add_clutter(self, rng: np.random.Generator, share: float) -> None:
        """Each part takes its share from the pixels that those before it left."""
        shape = self._mix.shape[:2]
        size = math.sqrt(shape[0] * shape[1])
        # The leg is a tube that reaches in from a corner, with a skid across its end.
        x, y = np.moveaxis(np.abs(self._pixels - rng.integers(2, size=2) * shape[::-1]) / size, -1, 0)
        angle = rng.uniform(0.5, 1.0)
        along, aside = x * math.cos(angle) + y * math.sin(angle), np.abs(y * math.cos(angle) - x * math.sin(angle))
        apart = np.minimum(
            np.hypot(np.maximum(along - 0.4, 0), aside), np.hypot(along - 0.4, np.maximum(aside - 0.2, 0))
        )
        width = np.quantile(apart, share * _LEG_SHARE)
        leg = np.clip((width - apart) * size + 0.5, 0, 1)
        grey = (
            _LEG_GREY
            + 70 * np.exp(-((3 * apart / max(width, 1e-6)) ** 2))
            + 120 * (along % 0.13 < 0.012) * (along < 0.3)
        )
        specks = cv2.resize(fractal(rng, 256, 14, slope=2.5), (max(shape),) * 2, interpolation=cv2.INTER_CUBIC)
        dirt = _least(specks[: shape[0], : shape[1]], leg < 0.5, share * _DIRT_SHARE, 0.25)
        away = np.linalg.norm(self._pixels - rng.uniform(0.2, 0.8, 2) * shape[::-1], axis=-1) / size
        smudge = _least(away, (leg < 0.5) & (dirt < 0.5), share * (1 - _LEG_SHARE - _DIRT_SHARE), 0.06)
        self._cover(smudge, np.array([0, 0.65, *[0.35 * _HAZE_GREY] * 3]))
        self._cover(dirt * 0.9, np.array([0, 0, *_DIRT_RGB]))
        self._cover(leg, np.dstack([0 * grey, 0 * grey, grey, grey, grey]))

    def _cover(self, opacity: Array, mix: Array, box: tuple[slice, slice] = np.s_[:, :]) -> None:
        self._mix[box] += (mix - self._mix[box]) * opacity[..., None]


def _least(values: Array, free: Array, share: float, edge: float) -> Array:
    """An opacity that covers this share of the image, where the free pixels' values are least."""
    limit = np.quantile(values[free], min(share / free.mean(), 1))
    return np.asarray(np.clip((limit - values) / edge + 0.5, 0, 1))


@compiled
def _mix(pixels: Array, soft: Array, touched: Array, recipes: Array) -> None:
    for k in range(len(touched)):
        i, j = int(recipes[k, 5]), int(recipes[k, 6])
        u, v = recipes[k, 5] - i, recipes[k, 6] - j
        for channel in range(3):
            upper = soft[j, i, channel] * (1 - u) + soft[j, i + 1, channel] * u
            lower = soft[j + 1, i, channel] * (1 - u) + soft[j + 1, i + 1, channel] * u
            value = recipes[k, 0] * pixels[touched[k], channel] + recipes[k, 1] * (upper + (lower - upper) * v)
            pixels[touched[k], channel] = min(value + recipes[k, 2 + channel] + 0.5, 255.0)
