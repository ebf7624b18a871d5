"""From a plan to a flight that can be flown: its site, route, relief, simulation and map."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from benchmarks.campaign import sites
from benchmarks.campaign.plan import Plan
from benchmarks.campaign.sites import FRAME, Picture, Site
from geoloc_ros.geometry.geodesy import LatLon
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import FLAT, Terrain
from geoloc_ros.maps.build import build_map
from geoloc_ros.navigation.settings import Settings
from geoloc_ros.onboard.companion import Setup
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.noise import fractal
from geoloc_ros.sim.rehearsal import MAP_IMAGERY, Rehearsal
from geoloc_ros.sim.scene import Scene
from geoloc_ros.sim.surface import read_surface

_ROOM_PX = 128  # across the raster on which a route is planned
_MARGIN_HEIGHTS = 0.8  # from a waypoint to the imagery's edge: about half a view
_TRIES = 200  # waypoints, of which the first that suits is taken
_PLACINGS, _CHECKS_PER_LEG = 2000, 12  # of a course
WING_SPARE = 1.6  # a wing cuts its corners, and a tail wind hurries it
_RELIEF_PX = 256
_HILL_SLOPE, _HILLTOP_M = 0.5, 20.0
_OVER_M = 15.0  # above the highest point of a real surface
_SEA_M = 300.0  # the lowest ground's elevation


@dataclass(frozen=True)
class Staged:
    plan: Plan
    site: Site
    scene: Scene
    simulation: Simulation
    setup: Setup
    mapped: Ground
    terrain: Terrain

    def build_map(self, folder: Path) -> Path:
        """`folder/map`, beside the imagery and the elevation model that it is built from."""
        self.scene.write_map(folder / MAP_IMAGERY, self.mapped)
        dem = None
        if self.plan.dem and self.terrain.known:
            dem = sites.write_elevations(folder / "dem.tif", self.terrain.grid, self.terrain.heights)
        build_map([folder / MAP_IMAGERY], folder / "map", self.plan.map_height_m or self.plan.height_m, dem)
        return folder / "map"


def stage(plan: Plan, built_in: bool, scratch: Path) -> Staged:
    """The plan's generator is drawn from, so stage each plan once."""
    if built_in:
        plan.height_m = min(plan.height_m, sites.BUILT_IN.highest_m - 10)
        plan.drop_m = min(plan.drop_m, 120)
    site = _site(plan, built_in)
    route, centre, ahead = _route(plan, site)
    if plan.turned_twin:
        site = replace(site, **{date: _twinned(getattr(site, date), site.grid, route) for date in ("flown", "mapped")})
    flown = Ground.of_picture(
        site.flown.rgb, FRAME, site.grid.gsd_m, _relief(plan, site, route[0, :2]), site.flown.mask
    )
    if site.surface is not None:
        model = sites.write_elevations(scratch / "surface.tif", site.grid, site.surface)
        plan.set(surface=model, buildings=0, trees=0)
        flown.terrain = read_surface(model, flown, None)[0]
        plan.height_m = max(plan.height_m, np.nanmax(site.surface) - flown.terrain.elevation(route[0, :2]) + _OVER_M)
        route[:, 2] = plan.height_m
    if not plan.options.get("takeoff"):
        plan.set(duration=plan.least_s)
    rehearsal = plan.rehearsal()
    motion = rehearsal.motion(flown, route)
    scene = rehearsal.scene(flown, motion, centre)
    setup = _setup(plan, rehearsal, motion.position(0.0))
    mapped = _mapped(plan, site, built_in, route[:2, :2].mean(0) if plan.course is None else centre, ahead)
    return Staged(plan, site, scene, rehearsal.simulation(scene, motion), setup, mapped, flown.terrain)


def _site(plan: Plan, built_in: bool, other_than: sites.Source | None = None) -> Site:
    """A real surface brings its own relief, and leaves no room for a pad or for made-up scenery."""
    height_m = plan.map_height_m or plan.height_m
    free = not plan.hostile and not plan.options.get("takeoff") and plan.options.get("aircraft") != "wing"
    suited = [
        source
        for source in sites.sources(built_in)
        if source.lowest_m <= height_m <= source.highest_m and (free or not source.surface) and source != other_than
    ]
    suited = [source for source in suited if source.name in plan.imagery or not plan.imagery] or [sites.BUILT_IN]
    weights = np.array([source.weight for source in suited])
    source = suited[plan.rng.choice(len(suited), p=weights / weights.sum())]
    return sites.draw_site(plan.rng, source, height_m, plan.side_m)


def _route(plan: Plan, site: Site) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Waypoints from which the view is on the imagery, the centre of the scenery's squares, and the way to it."""
    grid = site.grid.coarser(max(site.grid.shape) // _ROOM_PX)
    covered = cv2.resize(
        (site.flown.mask & site.mapped.mask).astype(np.float32), grid.shape[::-1], None, 0, 0, cv2.INTER_AREA
    )
    depth_m = cv2.distanceTransform(np.pad(covered > 0.5, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1] * grid.gsd_m
    margin_m = min(_MARGIN_HEIGHTS * (plan.map_height_m or plan.height_m), depth_m.max() / 2)
    room = grid.to_ground(np.argwhere(depth_m >= margin_m)[:, ::-1])
    if plan.course is None:
        places = _random_legs(plan, room)
        ahead = (places[1] - places[0]) / math.dist(*places[:2])
        centre = places[0] + ahead * plan.centre_m
    else:
        places, centre, ahead = _placed(plan, plan.course, room, grid.gsd_m)
    return np.column_stack([places, np.full(len(places), plan.height_m)]), centre, ahead


def _placed(plan: Plan, course: np.ndarray, room: np.ndarray, cell_m: float) -> tuple[np.ndarray, ...]:
    """Of some random starts and bearings, the first with which the course stays longest in the room.

    Gives the waypoints, the course's origin and its first axis.
    """
    bearings = plan.rng.uniform(0, math.tau, _PLACINGS)
    if plan.options.get("water_m"):  # so that it meets the square's side head-on
        bearings -= bearings % (math.tau / 4)
    axes = np.array([[np.cos(bearings), np.sin(bearings)], [-np.sin(bearings), np.cos(bearings)]]).transpose(2, 0, 1)
    origins = plan.rng.choice(room, _PLACINGS) - course[0] @ axes
    line = np.concatenate([np.linspace(start, end, _CHECKS_PER_LEG) for start, end in pairwise(course)])
    inside = np.isfinite(KDTree(room).query(origins[:, None] + line @ axes, distance_upper_bound=cell_m)[0])
    best = np.cumprod(inside, axis=1).sum(1).argmax()
    return origins[best] + course @ axes[best], origins[best], axes[best, 0]


def _random_legs(plan: Plan, room: np.ndarray) -> np.ndarray:
    wing, speed = plan.options.get("aircraft") == "wing", plan.options["speed"]

    def leg(starts: np.ndarray, shortest_m: float, longest_m: float) -> np.ndarray:
        """(2, 2). One that is too long is cut short, and if all are too short the longest is taken."""
        ends = plan.rng.choice(room, _TRIES)
        lengths = np.hypot(*(ends - starts).T)
        best = int(np.argmax(np.minimum(lengths, shortest_m)))
        start = np.broadcast_to(starts, ends.shape)[best]
        return np.array([start, start + (ends[best] - start) * min(longest_m / lengths[best], 1)])

    shortest_m = min(speed * (15 if wing else 8), plan.leg_m)
    first_m = max(plan.straight_m, shortest_m)
    waypoints = list(leg(plan.rng.choice(room, _TRIES), first_m, max(plan.leg_m, first_m)))
    left_m = plan.route_s * speed * (WING_SPARE if wing and not plan.options.get("takeoff") else 1) - math.dist(
        *waypoints
    )
    while left_m > 0 or len(waypoints) < 3:
        waypoints.append(leg(waypoints[-1], shortest_m, min(plan.leg_m, max(left_m, shortest_m)))[1])
        left_m -= math.dist(*waypoints[-2:])
    return np.array(waypoints)


def _twinned(picture: Picture, grid: Grid, route: np.ndarray) -> Picture:
    original, twin = grid.to_pixels(route[:2, :2])
    turned = cv2.warpAffine(picture.rgb, np.column_stack([-np.eye(2), original + twin]), grid.shape[::-1])
    patch = cv2.circle(np.zeros(grid.shape, np.uint8), twin.astype(int).tolist(), int(route[0, 2] / grid.gsd_m), 1, -1)
    return Picture(cv2.copyTo(turned, patch, picture.rgb.copy()), picture.mask)


def _relief(plan: Plan, site: Site, start: np.ndarray) -> Terrain:
    side_m = max(site.grid.shape) * site.grid.gsd_m * 1.2
    grid = Grid.around(0, 0, side_m / _RELIEF_PX, _RELIEF_PX, _RELIEF_PX)
    if plan.relief == "flat" or site.surface is not None:
        return FLAT
    if plan.relief == "rolling":
        hills = fractal(plan.rng, _RELIEF_PX, _RELIEF_PX / 2, slope=3)
        return Terrain(grid, _SEA_M + (hills - hills.min()) / np.ptp(hills) * plan.drop_m)
    pixels = np.stack(np.meshgrid(np.arange(_RELIEF_PX), np.arange(_RELIEF_PX)), -1)
    from_top_m = np.linalg.norm(grid.to_ground(pixels) - start, axis=-1) - _HILLTOP_M
    return Terrain(grid, _SEA_M + np.clip(plan.drop_m - _HILL_SLOPE * from_top_m, 0, plan.drop_m))


def _mapped(plan: Plan, site: Site, built_in: bool, edge: np.ndarray, ahead: np.ndarray) -> Ground:
    picture, grid = site.mapped, site.grid
    if plan.mapped == "elsewhere":
        other = _site(plan, built_in, site.source)
        picture, grid = other.mapped, other.grid
    elif plan.mapped == "half":
        north, east = (
            grid.to_ground(np.stack([steps, steps], -1))[:, axis]
            for axis, steps in enumerate(map(np.arange, grid.shape))
        )
        along_m = north[:, None] * ahead[0] + east * ahead[1]
        picture = Picture(picture.rgb, picture.mask & (along_m < edge @ ahead))
    return Ground.of_picture(picture.rgb, FRAME, grid.gsd_m, mask=picture.mask)


def _setup(plan: Plan, rehearsal: Rehearsal, switched_on: np.ndarray) -> Setup:
    setup = Setup(Settings(gimbal=rehearsal.payload.gimbal))
    if plan.start_off_m is None:
        return setup
    lat, lon = FRAME.to_geodetic(*(switched_on[:2] + plan.vector(plan.start_off_m, plan.start_off_m)))
    start: LatLon = round(lat, 8), round(lon, 8)
    return replace(setup, start=start)
