"""Users' imagery as one seamless picture on a local metric plane."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from rasterio.windows import Window

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.geodesy import LocalFrame, offset_m
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps import resample
from geoloc_ros.maps.georeference import lattice
from geoloc_ros.maps.raster import Source
from geoloc_ros.maps.sources import find_sources
from geoloc_ros.maps.survey import BLANK_REACH_PX, Survey, Tone, survey

MAX_SPAN_M = 100_000.0  # LocalFrame's scale is stated out to half of this
_KNOT_PX = 32  # exact coordinates this far apart, and straight lines between them, err by under 0.01 px
_READ_PX = 2048  # source pixels along one side of a read
_OVERSAMPLE = (
    10  # an overview may lie nearly one of its pixels off, so only one this much finer than the result is used
)
_SURVEY_PX = 1024


def open_imagery(paths: Sequence[Path], crs: str | None = None) -> "Imagery":
    """Rasters, folders of them, tile folders or corner tables. `crs` is for files that name none."""
    return Imagery(find_sources(paths, crs))


class Imagery:
    """Where sources overlap, the first one given is seen."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self.gsd_m = min(float(source.place.pixel_m.max()) for source in sources)
        self.coarsest_gsd_m = max(float(source.place.pixel_m.max()) for source in sources)
        self._surveys: dict[int, Survey] = {}
        self._bounds: dict[LocalFrame, Array] = {}

    @cached_property
    def frame(self) -> LocalFrame:
        first = self.sources[0].place.centre
        centres = [source.place.centre for source in self.sources]
        apart_m = max(math.hypot(*offset_m(first.lat, first.lon, other.lat, other.lon)) for other in centres)
        span_m = max(
            apart_m, *(float((source.place.pixel_m * source.place.shape[::-1]).max()) for source in self.sources)
        )
        if span_m <= 2 * MAX_SPAN_M:  # else the plane itself cannot hold it
            low, high = self._extent(first)
            span_m = float((high - low).max())
        if not span_m <= MAX_SPAN_M:
            raise InputError(
                f"The imagery spans {span_m / 1000:,.0f} km, and a map's limit is {MAX_SPAN_M / 1000:.0f} km. "
                "Give only the files of the flight's area, or cut it out with gdal_translate -projwin."
            )
        lat, lon = first.to_geodetic(*((low + high) / 2))
        return LocalFrame(round(float(lat), 7), round(float(lon), 7))

    def grid(self, gsd_m: float) -> Grid:
        """A grid on `frame` that covers all of the imagery."""
        low, high = self._extent(self.frame)
        rows, columns = np.ceil((high - low) / gsd_m - 1e-3).astype(int)
        return Grid(float(high[0]), float(low[1]), gsd_m, int(rows), int(columns))

    @cached_property
    def area_m2(self) -> float:
        """Without what is masked or blank. Overlaps count twice."""
        return sum(self._survey(index).area_m2 for index in range(len(self.sources)))

    def pixels(self, gsd_m: float) -> float:
        """At most how many pixels of this size hold imagery. Nothing is read to tell."""
        return sum(source.pixels * float(source.place.pixel_m.prod()) for source in self.sources) / gsd_m**2

    def places(self) -> Array:
        """(N, 2) as (north, east): points spread over the ground that has imagery."""
        surveys = map(self._survey, range(len(self.sources)))
        pairs = zip(self.sources, surveys, strict=True)
        return np.concatenate([source.place.to_ground(seen.pixels, self.frame) for source, seen in pairs])

    def read(self, grid: Grid, frame: LocalFrame | None = None) -> tuple[Array, Array]:
        """uint8 RGB (rows, columns, 3) and its bool mask, for a grid on `frame` or on the imagery's own."""
        plane = frame or self.frame
        side = int(np.clip(_READ_PX * self.gsd_m / grid.gsd_m, _READ_PX // (2 * _OVERSAMPLE), _READ_PX // 2))
        return resample.by_tiles(grid, lambda part: self._mosaic(part, plane), side)

    def touches(self, grid: Grid) -> bool:
        """False when a grid on `frame` surely holds no imagery."""
        for index in self._near(grid, self.frame):
            pixels = self.sources[index].place.to_pixels(_spread(grid), self.frame)
            if self.sources[index].holds(Window(*pixels.min(0) - 1, *np.ptp(pixels, axis=0) + 2)):
                return True
        return False

    def _source_bounds(self, frame: LocalFrame) -> Array:
        """(sources, 2, 2): the lowest and the highest (north, east) of each."""
        if frame not in self._bounds:
            outlines = np.array([source.place.outline(frame) for source in self.sources])
            self._bounds[frame] = np.stack([outlines.min(1), outlines.max(1)], 1)
        return self._bounds[frame]

    def _extent(self, frame: LocalFrame) -> tuple[Array, Array]:
        bounds = self._source_bounds(frame)
        return bounds[:, 0].min(0), bounds[:, 1].max(0)

    def _near(self, grid: Grid, frame: LocalFrame) -> Array:
        bounds, reach = self._source_bounds(frame), (np.array(grid.shape) / 2 + resample.REACH_PX) * grid.gsd_m
        return np.flatnonzero(((bounds[:, 0] < grid.centre + reach) & (bounds[:, 1] > grid.centre - reach)).all(1))

    def _survey(self, index: int) -> Survey:
        if index not in self._surveys:
            side = max(64, round(_SURVEY_PX / math.sqrt(len(self.sources))))
            self._surveys[index] = survey(self.sources[index], side)
        return self._surveys[index]

    @cached_property
    def _tones(self) -> dict[np.dtype, Tone]:
        """One for all sources of a type, or their seams would show."""
        samples = [self._survey(index).colours for index in range(len(self.sources))]
        kinds = {colours.dtype for colours in samples}
        return {kind: Tone.fit(np.concatenate([each for each in samples if each.dtype == kind])) for kind in kinds}

    def _mosaic(self, grid: Grid, frame: LocalFrame) -> Array | None:
        total = None
        for index in self._near(grid, frame):
            rgba = self._warp(index, grid, frame)
            if rgba is None or total is None:
                total = total if rgba is None else rgba
                continue
            # Each fills what those before it left, so two that meet in mid-pixel leave no seam.
            total += rgba * np.clip((255 - total[..., 3:]) / np.maximum(rgba[..., 3:], 1), 0, 1)
        return total

    def _warp(self, index: int, grid: Grid, frame: LocalFrame) -> Array | None:
        """One source on a grid, as float32 RGBA."""
        place = self.sources[index].place
        # cv2.resize then puts these knots back where they were taken, with one to spare on every side.
        rows, columns = ((np.arange(-1, side // _KNOT_PX + 2) + 0.5) * _KNOT_PX - 0.5 for side in grid.shape)
        knots = place.to_pixels(lattice(grid, rows, columns), frame)
        corners = place.to_pixels(_spread(grid), frame)
        if not np.isfinite(knots).all():
            return None

        # Boxes are counted from the source's corner, so a pixel's value is the same whichever window asks for it.
        ratio = grid.gsd_m / place.pixel_m
        step = np.maximum(ratio // _OVERSAMPLE, 1).astype(int)
        box = np.maximum(ratio / step // 1.5, 1).astype(int)
        cell, reach = step * box, resample.REACH_PX + BLANK_REACH_PX
        low = np.maximum(corners.min(0) // cell - reach, 0).astype(int)
        high = np.minimum(corners.max(0) // cell + reach + 1, -(-np.array(place.shape[::-1]) // cell)).astype(int)
        rgba = self._boxes(index, low * cell, high * cell, step) if (high > low).all() else None
        if rgba is None:
            return None

        image = resample.soften(resample.shrink(rgba, *box), *(ratio / cell))
        positions = cv2.resize((knots / cell - low - 0.5).astype(np.float32), None, fx=_KNOT_PX, fy=_KNOT_PX)
        inside = positions[_KNOT_PX : _KNOT_PX + grid.rows, _KNOT_PX : _KNOT_PX + grid.columns]
        return np.asarray(cv2.remap(image, inside, None, cv2.INTER_CUBIC))

    def _boxes(self, index: int, low: Array, high: Array, step: Array) -> Array | None:
        """A source from pixel `low` to `high`, which may be past its edge, as uint8 RGBA in boxes of `step`."""
        source = self.sources[index]
        size = (np.minimum(high, source.place.shape[::-1]) - low) // step
        window = Window(*low.tolist(), *(size * step).tolist())
        if not size.all() or not source.holds(window):
            return None
        pixels, mask = source.read(window, (int(size[1]), int(size[0])))
        if not mask.any():
            return None
        blank = self._survey(index).unmasked_blank(pixels, window)
        right, bottom = (high - low) // step - size
        rgba = resample.join(self._tones[pixels.dtype].apply(pixels), mask if blank is None else mask & ~blank)
        return np.asarray(cv2.copyMakeBorder(rgba, 0, bottom, 0, right, cv2.BORDER_CONSTANT))


def _spread(grid: Grid) -> Array:
    """(N, 2) as (north, east): enough points, out to its edges, to bound a grid in any projection."""
    return lattice(grid, *(np.linspace(-0.5, side - 0.5, 5) for side in grid.shape)).reshape(-1, 2)
