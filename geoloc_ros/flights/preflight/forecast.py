"""What `geoloc map check` finds, and how it says so."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.flights.preflight.route import Route, drift_m, lay_route
from geoloc_ros.flights.preflight.strength import BLIND, WEAK, Outlook
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.scale import check_height

_MARGIN_VIEWS = 3  # drawn round a route, to show where else it could go


@dataclass(frozen=True)
class Forecast:
    """`strengths` and `mapped` lie on `grid`, which covers `region`. `str` of it is for the terminal."""

    outlook: Outlook
    height_m: float
    region: Grid
    grid: Grid
    strengths: Array
    mapped: Array
    route: Route | None

    @property
    def camera(self) -> str:
        return f"From {self.height_m:,.0f} m above the ground, with a lens of {self.outlook.fov_deg:g}°"

    def __str__(self) -> str:
        ground = _shares(self.strengths[self.mapped])
        lines = [f"{self.camera}, the {'ground round the route' if self.route else 'map'} is {ground}."]
        return "\n".join(lines + (self._along(self.route) if self.route else []))

    def _along(self, route: Route) -> list[str]:
        area, lowest_m = self.outlook.area, self.outlook.lowest_m
        lines = [f"The route of {route.length_m / 1000:,.2f} km, at its own heights, is {_shares(route.strengths)}."]
        if low_m := (route.heights_m < lowest_m).sum() * route.step_m:
            lines.append(f"For {low_m:,.0f} m it is under {lowest_m:.0f} m above the ground, too low for this map.")
        stretch = route.longest_blind()
        if stretch is None:
            return [*lines, "It has no blind stretch."]
        blind_m, height_m = len(route.places[stretch]) * route.step_m, max(route.heights_m[stretch].mean(), lowest_m)
        lat, lon = area.frame.to_geodetic(*route.places[stretch.start])
        return [
            *lines,
            f"Longest blind stretch: {blind_m:,.0f} m, starting {stretch.start * route.step_m / 1000:,.2f} km "
            f"along at {lat:.6f},{lon:.6f}.",
            f"Drift to expect by its end: {drift_m(blind_m, height_m, area.terrain.known):,.1f} m (one sigma), "
            "if optical flow has ground to follow. Over open water it has none.",
        ]


def forecast(
    outlook: Outlook,
    height_m: float | None = None,
    plan: Path | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Forecast:
    """Without `height_m`, from the plan's usual height, or else from the one that the map was built for."""
    area, route = outlook.area, None
    if height_m is not None:
        check_height(height_m)
    if plan:
        route = lay_route(plan, outlook, height_m or area.height_m)
    if height_m is None:
        height_m = float(np.median(route.heights_m)) if route else area.height_m
    if height_m < outlook.lowest_m:
        raise InputError(
            f"From {height_m:.0f} m above the ground no view matches this map: a lens of {outlook.fov_deg:g}° needs "
            f"{np.ceil(outlook.lowest_m):.0f} m. Fly higher, or build the map from finer imagery for a lower --height."
        )
    region = _round(route, area.grid, _MARGIN_VIEWS * outlook.view_m(height_m)) if route else area.grid
    grid, strengths, mapped = outlook.over(region, height_m, progress)
    if not mapped.any():
        raise InputError(f"The map has too little imagery here to check from {height_m:,.0f} m. Build a larger one.")
    return Forecast(outlook, height_m, region, grid, strengths, mapped, route)


def _round(route: Route, whole: Grid, margin_m: float) -> Grid:
    """The part of the map that the route spans, and a margin."""
    pixels, margin = whole.to_pixels(route.places)[:, ::-1], margin_m / whole.gsd_m
    low = np.maximum(pixels.min(0) - margin, -margin / _MARGIN_VIEWS)
    high = np.minimum(pixels.max(0) + margin, np.add(whole.shape, margin / _MARGIN_VIEWS))
    return whole.window(*low.astype(int).tolist(), *(high - low).astype(int).tolist())


def _shares(strengths: Array) -> str:
    good, blind = (strengths >= WEAK).mean(), (strengths < BLIND).mean()
    return f"{good:.0%} good, {abs(1 - good - blind):.0%} weak and {blind:.0%} blind"
