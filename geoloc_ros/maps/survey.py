"""One coarse look at a whole source: where it has imagery, how bright that is, and where its border is blank."""

from dataclasses import dataclass

import cv2
import numpy as np
from rasterio.windows import Window

from geoloc_ros.arrays import Array
from geoloc_ros.maps.raster import Source

BLANK_REACH_PX = 3  # JPEG rings about this far from a blank border's edge
_FILL_TOLERANCE = 4  # grey levels: what JPEG does to a flat colour
_PALE = 180  # white fill stays above this grey level after colour grading, and calm water stays below
_MIN_CONTACT = 0.05  # of the longer side, that a border runs along the edge; a glaring roof touches less
_SAMPLES = 20_000  # settle a percentile well enough
_DARK, _MID_GREY = 56, 100  # imagery whose median is under the first grey level is lifted toward the second
_MAX_LIFT = 6.0  # more would only show the noise
_WHITE_PERCENTILE = 99.9


@dataclass(frozen=True)
class Tone:
    """Turns pixels of any type into 8 bits: `white` becomes 255, and the shadows are `lift` times as steep."""

    white: float
    lift: float

    @classmethod
    def fit(cls, colours: Array) -> "Tone":
        if not colours.any():
            return cls(255, 1)
        white = 255 if colours.dtype == np.uint8 else max(float(np.percentile(colours, _WHITE_PERCENTILE)), 1e-9)
        median = max(float(np.median(colours)) * 255 / white, 1)
        lift = _MID_GREY * (255 - median) / (median * (255 - _MID_GREY)) if median < _DARK else 1
        return cls(white, min(lift, _MAX_LIFT))

    def apply(self, pixels: Array) -> Array:
        if pixels.dtype != np.uint8:
            return self._curve(pixels)
        return pixels if self.lift == 1 else np.asarray(cv2.LUT(pixels, self._curve(np.arange(256))))

    def _curve(self, values: Array) -> Array:
        share = np.clip(values.astype(np.float32) / self.white, 0, 1)
        return np.asarray(255 * self.lift * share / (1 + (self.lift - 1) * share) + 0.5, np.uint8)


@dataclass(frozen=True)
class Survey:
    """`blank` marks the cells in and near an unmasked blank border, which has the colours `fills`.

    `colours` (N, 3) sample the rest, at `pixels` (N, 2).
    """

    area_m2: float
    colours: Array
    pixels: Array
    blank: Array
    fills: list[Array]
    shape: tuple[int, int]

    def unmasked_blank(self, pixels: Array, window: Window) -> Array | None:
        """Which of these pixels, read from this window of the source, are blank border."""
        if not self.blank.any():
            return None
        spans = zip(window.toranges(), pixels.shape, self.blank.shape, self.shape, strict=False)
        rows, columns = (
            ((first + (np.arange(count) + 0.5) * (last - first) / count) * cells / size).astype(int)
            for (first, last), count, cells, size in spans
        )
        if not self.blank[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].any():
            return None
        blank = _is_fill(pixels, self.fills) & self.blank[rows][:, columns]
        return _grown(blank, BLANK_REACH_PX)


def survey(source: Source, side: int) -> Survey:
    """From a thumbnail of at most `side` pixels each way."""
    rows, columns = source.place.shape
    step = -(-max(rows, columns) // side)
    pixels, mask = source.read(Window(0, 0, columns, rows), (-(-rows // step), -(-columns // step)), sample=True)
    # A wedge left by reprojection may be thinner than a cell, so the outer cells show the very edge.
    for at in (0, -1):
        line, valid = source.read(Window(0, at % rows, columns, 1), (1, columns))
        pixels[at], mask[at] = line[0, ::step], valid[0, ::step]
        line, valid = source.read(Window(at % columns, 0, 1, rows), (rows, 1))
        pixels[:, at], mask[:, at] = line[::step, 0], valid[::step, 0]
    outside = _grown(~_grown(mask, 1), 1)  # without the specks where glare happens to equal nodata
    edge = mask & _grown(np.pad(outside, 1, constant_values=True), 1)[1:-1, 1:-1]
    fills = _fill_colours(pixels, mask, edge)
    fill = _is_fill(pixels, fills) & mask
    border = _border(fill, edge)
    cells = np.flatnonzero(mask & ~(border & fill))
    area_m2 = len(cells) / mask.size * rows * columns * float(source.place.pixel_m.prod())
    down, across = np.unravel_index(cells[:: len(cells) // _SAMPLES + 1], mask.shape)
    places = (np.column_stack([across, down]) + 0.5) * (columns, rows) / mask.shape[::-1]
    return Survey(area_m2, pixels[down, across], places, border, fills, (rows, columns))


def _fill_colours(pixels: Array, mask: Array, edge: Array) -> list[Array]:
    """Black, white, and any one pale colour that much of the edge has."""
    eight_bit = pixels.dtype == np.uint8
    fills = [np.full(3, 255 - _FILL_TOLERANCE if eight_bit else np.iinfo(np.uint16).max)]
    lit = pixels[mask & ~_is_fill(pixels, [np.zeros(3)])] if not mask.all() else pixels[:0]
    if Tone.fit(lit[:: len(lit) // _SAMPLES + 1]).lift == 1 or not eight_bit:
        fills.append(np.zeros(3))  # but in dark imagery that has a mask of its own, black is ground
    colours, counts = np.unique(pixels[edge], axis=0, return_counts=True)
    common = counts >= _MIN_CONTACT * max(mask.shape)
    return fills + [colour for colour in colours[common] if eight_bit and colour.min() >= _PALE]


def _is_fill(pixels: Array, fills: list[Array]) -> Array:
    image, slack = (pixels, _FILL_TOLERANCE) if pixels.dtype == np.uint8 else (pixels.astype(np.float32), 0)
    found = np.zeros(pixels.shape[:2], np.uint8)
    for colour in fills:
        found |= cv2.inRange(image, colour.astype(float) - slack, colour.astype(float) + slack)
    return found > 0


def _border(fill: Array, edge: Array) -> Array:
    """The cells in or near patches of fill that run along the imagery's edge."""
    count, labels = cv2.connectedComponents(_grown(fill, 1).view(np.uint8))  # JPEG speckles a thin wedge
    border = fill & (np.bincount(labels[edge & fill], minlength=count) >= _MIN_CONTACT * max(fill.shape))[labels]
    if border.any():
        border |= edge  # a wedge's tip is thinner than a cell
    return _grown(border, 2)


def _grown(mask: Array, reach: int) -> Array:
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)) > 0)
