"""A real log as a flight: its own IMU and instruments, and frames rendered along its smoothed path."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt, uniform_filter

from benchmarks.campaign import sites
from benchmarks.campaign.flying import Flown, fly_staged
from benchmarks.campaign.plan import Plan
from benchmarks.campaign.sites import FRAME, Picture, Site
from benchmarks.campaign.staging import Staged
from benchmarks.closed_loop.staging import on_level_ground
from benchmarks.real_imu.logs import LOGS, Log, Logged
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.onboard.companion import Setup
from geoloc_ros.sim.flight import Simulation, Truth
from geoloc_ros.sim.ground import Ground

_FRAME_S = 0.1
_MAP_MARGIN_HEIGHTS = 4.0  # round the path
_SIDE_HEIGHTS = 18.0  # of the imagery from which a place is chosen
_COMPARED_PX = 50  # to a height, where two dates are compared


@dataclass(frozen=True)
class Case:
    log: Log
    imagery: str  # one of the campaign's sources
    map_height_m: float
    lift_m: float = 0.0  # added to the path and to the barometer. It then starts in the air, with no start position


# The quads stay mostly under 15 m, where only the finest imagery can be matched, and that has one date.
CASES = {
    "wing": Case(LOGS["wing"], "joplin", 100),
    **{f"{name}-lifted": Case(LOGS[name], "joplin", 70, 60) for name in ("quad-a", "quad-b")},
    **{name: Case(LOGS[name], "mashiki", 20) for name in ("quad-a", "quad-b")},
}


class Replayed(Simulation):
    """Only its images are simulated. Each is taken at a stamp of the logged attitude, so that none is interpolated."""

    def __init__(self, ground: Ground, case: Case, airborne_s: float, seed: int) -> None:
        motion = Logged(case.log, case.lift_m)
        super().__init__(ground, motion, duration_s=motion.takeoff_s + airborne_s, seed=seed)
        self._case, attitudes = case, case.log.table("attitude")
        attitudes = attitudes[:: round(_FRAME_S / np.median(np.diff(attitudes[:, 0])))]
        self._attitudes = attitudes[attitudes[:, 0] < self.duration_s]
        self.times_s = self._attitudes[:, 0]

    def __iter__(self) -> Iterator[tuple[Frame, Truth]]:
        air, pitot = self._case.log.table("air"), self._case.log.pitot
        heights_m, airspeeds = (np.interp(self.times_s, air[:, 0], column).tolist() for column in air.T[1:])
        logged = zip(self._attitudes[:, 1:].tolist(), heights_m, airspeeds, strict=True)
        for (frame, truth), (angles, height_m, airspeed) in zip(super().__iter__(), logged, strict=True):
            readings = height_m + self._case.lift_m, *angles, frame.landed, airspeed if pitot else None
            yield Frame(frame.t_s, frame.image, *readings), truth

    def imu(self, rate_hz: float | None = None) -> Iterator[np.ndarray]:
        """The log's rows, at the log's own rate."""
        yield self._case.log.table("imu")


def stage(case: Case, airborne_s: float, seed: int) -> Staged:
    plan = Plan(seed, case.log.name, False, np.random.default_rng(seed), case.map_height_m, options={"imu_rate": None})
    source = next(source for source in sites.sources(False) if source.name == case.imagery)
    path_m = np.ptp(case.log.smoothed.position_ned[:, :2], axis=0).max()
    site = _unchanged_part(
        sites.draw_site(plan.rng, source, case.map_height_m, _SIDE_HEIGHTS * case.map_height_m),
        path_m,
        case.map_height_m,
    )
    staged = on_level_ground(plan, site, lambda ground: Replayed(ground, case, airborne_s, seed), Setup())
    motion = staged.simulation.motion
    if not motion.takeoff:
        return staged
    return replace(staged, setup=Setup(start=FRAME.to_geodetic(*motion.takeoff_place())))


def _unchanged_part(site: Site, path_m: float, height_m: float) -> Site:
    """Round the place where the two dates look most alike. A log stays over little ground, which must be matchable."""
    grid = site.grid.coarser(math.ceil(height_m / _COMPARED_PX / site.grid.gsd_m))

    def coarse(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, grid.shape[::-1], interpolation=cv2.INTER_AREA).astype(np.float32)

    greys = (coarse(cv2.cvtColor(each.rgb, cv2.COLOR_RGB2GRAY)) for each in (site.flown, site.mapped))
    flown, mapped = (np.sign(grey - cv2.blur(grey, (9, 9))) for grey in greys)
    alike = uniform_filter(flown * mapped, round((path_m / 2 + height_m) / grid.gsd_m))
    covered = coarse((site.flown.mask & site.mapped.mask).view(np.uint8)) > 0
    inside_m = distance_transform_edt(np.pad(covered, 1))[1:-1, 1:-1] * grid.gsd_m
    alike[inside_m < min(path_m / 2 + height_m, inside_m.max())] = -1
    centre = (np.array(np.unravel_index(alike.argmax(), alike.shape)) + 0.5) * site.grid.shape / grid.shape
    side = round((path_m + 2 * _MAP_MARGIN_HEIGHTS * height_m) / site.grid.gsd_m)
    shift = np.column_stack([np.eye(2), np.rint(side / 2 - centre[::-1])])

    def cut(picture: Picture) -> Picture:
        rgb, mask = (cv2.warpAffine(each, shift, (side, side)) for each in (picture.rgb, picture.mask.view(np.uint8)))
        return Picture(rgb, mask > 0)

    return Site(site.source, Grid.around(0, 0, site.grid.gsd_m, side, side), cut(site.flown), cut(site.mapped), None)


def fly(case: Case, airborne_s: float, seed: int) -> tuple[Flown, np.ndarray]:
    """As the campaign flies and scores it, but counted from take-off. Gives the true height at each fix sent too."""
    staged, flown = stage(case, airborne_s, seed), Flown(seed, case.log.name, hostile=False, imagery=case.imagery)
    with tempfile.TemporaryDirectory() as scratch:
        fly_staged(staged, Map.open(staged.build_map(Path(scratch))), flown)
    motion = staged.simulation.motion
    flown.sent, flown.reported = (each[motion.airborne(each["t_s"])] for each in (flown.sent, flown.reported))
    heights_m = -motion.position(flown.sent["t_s"])[:, 2]
    for samples in flown.sent, flown.reported:
        samples["t_s"] -= motion.takeoff_s
    flown.duration_s -= motion.takeoff_s
    return flown, heights_m
