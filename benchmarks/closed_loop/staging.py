"""A long flight at one height, over one of the campaign's sites."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.campaign import sites
from benchmarks.campaign.plan import Plan
from benchmarks.campaign.sites import FRAME, Site
from benchmarks.campaign.staging import Staged
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.onboard.companion import Setup
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.motion import Air, Motion
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.rig import Rig
from geoloc_ros.sim.route import pattern
from geoloc_ros.sim.scene import Scene
from geoloc_ros.sim.scenery import Scenery
from geoloc_ros.sim.wing import Wing

_CAMERA, _RATE_HZ = Camera.from_field_of_view(320, 240, 70), 2.0
_ERRORS = Errors(imu_dropouts=0)  # an autopilot loses none of its own samples
_AIR = Air(wind_ne=(3.0, -4.0))
_WING_FROM_M = 200.0
_MULTICOPTER_M_S, _WING_M_S = 10.0, 25.0
_WORLD_FROM_M = 100.0  # the built-in world is enlarged, to look from any height as it does from this one
_LONGEST_LEG_M = 2000.0
_SPARE = 2.0  # of route, as corners are cut


def on_level_ground(plan: Plan, site: Site, simulate: Callable[[Ground], Simulation], setup: Setup) -> Staged:
    """A site as it is, with no relief and no things added."""
    flown, mapped = (
        Ground.of_picture(picture.rgb, FRAME, site.grid.gsd_m, mask=picture.mask)
        for picture in (site.flown, site.mapped)
    )
    scene = Scene(flown, Scenery(), np.zeros(2), np.zeros((0, 2)), plan.seed)
    return Staged(plan, site, scene, simulate(flown), setup, mapped, flown.terrain)


def stage(height_m: float, duration_s: float, seed: int, built_in: bool, setup: Setup) -> Staged:
    """A multicopter flies low and a wing high, on random legs in a wind, with a map of another date."""
    kind = "wing" if height_m >= _WING_FROM_M else "multicopter"
    plan = Plan(seed, kind, False, np.random.default_rng(seed), height_m, duration_s)
    site = _site(plan, built_in)
    motion = _motion(plan, site)

    def simulate(ground: Ground) -> Simulation:
        return Simulation(ground, motion, Rig(_CAMERA), _ERRORS, _RATE_HZ, duration_s, seed)

    return on_level_ground(plan, site, simulate, setup)


def _site(plan: Plan, built_in: bool) -> Site:
    """Of the imagery with two dates that suits the height, that which the campaign flies over most."""
    suited = [
        source
        for source in sites.sources(built_in)
        if len(source.dates) > 1 and source.lowest_m <= plan.height_m <= source.highest_m
    ]
    source = max(suited, key=lambda source: source.weight, default=sites.BUILT_IN)
    site = sites.draw_site(plan.rng, source, plan.height_m)
    if source is not sites.BUILT_IN:
        return site
    return replace(site, grid=Grid.around(0, 0, site.grid.gsd_m * plan.height_m / _WORLD_FROM_M, *site.grid.shape))


def _motion(plan: Plan, site: Site) -> Motion:
    """Within a square that lies on the imagery however that is turned."""
    side_m = min(math.sqrt(site.mapped.mask.sum() / 2) * site.grid.gsd_m, 2 * plan.height_m + _LONGEST_LEG_M)
    aircraft, speed_m_s = (Wing, _WING_M_S) if plan.kind == "wing" else (Multicopter, _MULTICOPTER_M_S)
    route, wanted_m = np.zeros((0, 3)), _SPARE * speed_m_s * plan.route_s
    while not len(along_m := np.hypot(*np.diff(route[:, :2], axis=0).T).cumsum()) or along_m[-1] < wanted_m:
        legs = pattern("random", Grid.around(0, 0, side_m, 1, 1), plan.height_m, int(plan.rng.integers(1 << 30)))
        route = np.vstack([route, legs])
    return aircraft(route[: np.searchsorted(along_m, wanted_m) + 2], speed_m_s, air=_AIR, seed=plan.seed)
