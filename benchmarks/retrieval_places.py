"""Maps and views with known places, for measuring retrieval by itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks import places
from geoloc_ros.geometry.attitude import rotation
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.rectify import Picture, Pose, footprint, rectify
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.retrieval.gallery import Read
from geoloc_ros.retrieval.tiling import VIEW_PER_HEIGHT
from geoloc_ros.training import data
from geoloc_ros.training.recipe import Views
from geoloc_ros.training.rendered import drone_view
from geoloc_ros.training.seasons import another_season
from geoloc_ros.training.sources import open_imagery_sources, read_array

NEAR_HEIGHTS = 0.35  # an answer is right within 35 m from 100 m
View = tuple[data.Picture, np.ndarray]  # and the (north, east) of its centre


@dataclass(frozen=True)
class Trial:
    name: str
    grid: Grid
    read: Read
    height_m: float
    views: list[View]


def _rendered(dates: list[Read], grid: Grid, height_m: float, side: int, count: int, seasons: bool) -> list[View]:
    """Through a camera's outline, with errors of heading and scale, wherever the imagery holds most of the view."""
    rng, width_m, views = np.random.default_rng(0), height_m * VIEW_PER_HEIGHT, []
    while len(views) < count:
        place = grid.centre + rng.uniform(-0.5, 0.5, 2) * (np.array(grid.shape) * grid.gsd_m - width_m)
        patch = data.Picture(*dates[len(views) % len(dates)](Grid.around(*place, width_m / side, *[side * 6 // 5] * 2)))
        if patch.mask.mean() > 0.8:
            rgb, mask = drone_view(patch, side, Views(), rng)
            views.append((data.Picture(another_season(rgb, rng) if seasons else rgb, mask), place))
    return views


def held_out(side: int, count: int) -> Iterator[Trial]:
    """The open imagery that the shipped encoder never saw: one date is the map, and the others, further changed by
    `another_season`, give the views. Riverside's 90 crops are laid side by side. A pixel counts as a metre."""
    city, prairie = (source.places for source in open_imagery_sources(places.data())[1])
    sheets = [
        np.vstack([np.hstack([site.dates[date] for site in city[row::9]]) for row in range(9)]) for date in range(3)
    ]
    for name, dates, height_px in (("Riverside", sheets, 167), ("prairie, east", prairie[0].dates, 110)):
        grid, (*others, last) = Grid(0, 0, 1, *dates[0].shape[:2]), [partial(read_array, date) for date in dates]
        yield Trial(name, grid, last, height_px, _rendered(others, grid, height_px, side, count, True))


def joplin(side: int, count: int) -> Trial:
    before, after = places.imagery("joplin-before"), places.imagery("joplin-after")
    grid = before.grid(1.0)
    views = _rendered([partial(after.read, frame=before.frame)], grid, 100, side, count, False)
    return Trial("`joplin`", grid, before.read, 100, views)


def town(side: int) -> Trial:
    """The real frames, turned and scaled by their logs as the localizer does it, with no calibration."""
    imagery, views = places.imagery("town"), []
    for flight in map(places.flight, ("town-a", "town-b")):
        for name, frame in flight.frames():
            attitude = rotation(frame.yaw_deg, frame.pitch_deg, frame.roll_deg)
            outline = footprint(flight.camera, attitude) * frame.height_m
            middle = (outline.min(0) + outline.max(0)) / 2
            grid = Grid.around(*middle, 100 * VIEW_PER_HEIGHT / side, side, side)
            pose = Pose(np.array([0, 0, -frame.height_m]), attitude)
            view = rectify(Picture(frame.image, flight.camera), pose, FLAT, grid, colour=True)
            views.append((data.Picture(*view), middle + imagery.frame.to_local(*flight.truth[name])))
    return Trial("`town-a` and `town-b`", imagery.grid(1.0), imagery.read, 100, views)


def recalls(trial: Trial, answers: list[np.ndarray]) -> tuple[float, float]:
    """The shares of views whose first answer is right, and one of whose first ten is."""
    near = [
        np.hypot(*(found[:10] - place).T) <= NEAR_HEIGHTS * trial.height_m
        for found, (_, place) in zip(answers, trial.views, strict=True)
    ]
    return float(np.mean([each[:1].any() for each in near])), float(np.mean([each.any() for each in near]))


def noise(side: int, count: int) -> Trial:
    """1 km² that needs no outside data."""
    image = np.random.default_rng(0).integers(1, 255, (1000, 1000, 3), np.uint8)
    grid, read = Grid(0, 0, 1, 1000, 1000), partial(read_array, image)
    return Trial("noise", grid, read, 100, _rendered([read], grid, 100, side, count, False))
