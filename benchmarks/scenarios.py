"""Simulated flights whose frames come from one date and whose map from another, and what is done to spoil them."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from benchmarks import places
from geoloc_ros.flights.score import miss
from geoloc_ros.geometry.geodesy import moved, offset_m
from geoloc_ros.navigation.messages import Frame, Status
from geoloc_ros.onboard.companion import Companion, Setup
from geoloc_ros.sim.flight import Simulation, Truth
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.rig import CAMERA

JOPLIN = (("joplin-after", "joplin-before"), ("joplin-before", "joplin-after"))
PRAIRIE = (("2009-08", "2019-09"), ("2012-07", "2020-08"), ("2017-08", "2014-07"), ("2018-07", "2016-08"))
HOSTILE = ("wrong map", "off the edge", "repeating ground", "frozen camera", "wrong start", "500 m jump", "cloud")


@dataclass(frozen=True)
class Scenario:
    kind: str  # a set of imagery, "gap", or one of HOSTILE
    ground: str
    map: str
    seed: int
    duration_s: float


def scenarios(share: float, first_seed: int = 0) -> list[Scenario]:
    """At a `share` of 1, over 50,000 frames, more than a third of them hostile."""
    pairs = [(f"{name}-b", f"{name}-a") for name in places.season_pairs()]
    plan = [("joplin", *pair, 140) for pair in JOPLIN * 5]
    plan += [("season-pairs", *pair, 100) for pair in pairs]
    plan += [("prairie", f"prairie-{flown}", f"prairie-{mapped}", 100) for flown, mapped in PRAIRIE]
    plan += [("gap", flown, f"{mapped}+gap", 75 / share) for flown, mapped in JOPLIN * 2]
    strangers = [(JOPLIN[0][0], "town"), (JOPLIN[1][0], "campus"), (pairs[2][0], JOPLIN[0][1])]
    strangers += [(flown, mapped) for (flown, _), (_, mapped) in zip(pairs[::3], pairs[1::3], strict=True)]
    plan += [("wrong map", *pair, 40) for pair in strangers]
    plan += [("off the edge", flown, f"{mapped}+west", 80) for flown, mapped in JOPLIN * 2]
    plan += [("repeating ground", f"{a}+{side}", f"{b}+{side}", 40) for a, b in JOPLIN for side in (24, 60, 150)]
    plan += [(kind, *pair, 65) for kind in HOSTILE[3:] for pair in (*JOPLIN, pairs[2], pairs[3])]
    return [
        Scenario(kind, flown, mapped, seed, s * share) for seed, (kind, flown, mapped, s) in enumerate(plan, first_seed)
    ]


def _route(scenario: Scenario, height_m: float) -> np.ndarray:
    """Random legs that keep the view on the imagery, or a line from west to east."""
    source, rng = places.imagery(scenario.ground), np.random.default_rng(scenario.seed)
    grid = source.grid(height_m / 20)
    if scenario.kind in ("gap", "off the edge"):
        north_m = rng.uniform(-300, 300)
        return np.array([(north_m, -380, height_m), (north_m, 500, height_m)])
    inside = cv2.erode(source.read(grid)[1].astype(np.uint8), np.ones((33, 33), np.uint8), borderValue=0)
    waypoints = grid.to_ground(rng.choice(np.argwhere(inside), 40)[:, ::-1])
    return np.column_stack([waypoints, np.full(len(waypoints), height_m)])


def _simulation(scenario: Scenario, shift: np.ndarray | float = 0.0) -> Simulation:
    height_m, speed = (900, 25) if scenario.kind == "prairie" else (100, 10)
    motion = Multicopter(_route(scenario, height_m) + shift, speed, seed=scenario.seed)
    ground, errors = places.ground(scenario.ground), Errors(cloud=0.3 * (scenario.kind == "cloud"))
    return Simulation(ground, motion, errors=errors, duration_s=scenario.duration_s, seed=scenario.seed)


def imu(scenario: Scenario) -> list[np.ndarray]:
    return list(_simulation(scenario).imu())


def frames(scenario: Scenario) -> Iterator[tuple[Frame, Truth]]:
    simulation = _simulation(scenario)
    if scenario.kind == "500 m jump":
        # The same legs, 500 m toward the far side, so that nothing but the images shows the jump.
        halfway = scenario.duration_s / 2
        here = simulation.motion.position(halfway)[:2]
        jumped = _simulation(scenario, np.append(-here / np.linalg.norm(here) * 500, 0))
        yield from itertools.takewhile(lambda pair: pair[0].t_s < halfway, simulation)
        yield from (pair for pair in jumped if pair[0].t_s >= halfway)
        return
    rng, held = np.random.default_rng(scenario.seed), None
    for frame, truth in simulation:
        if scenario.kind == "frozen camera" and frame.t_s % 20 > 12:  # every other time, with fresh noise
            noise = rng.integers(-2, 3, frame.image.shape) if frame.t_s % 40 > 20 else 0
            frame = replace(frame, image=np.clip(held + noise, 0, 255).astype(np.uint8))
        else:
            held = frame.image
        yield frame, truth


ROW = np.dtype(
    [(name, float) for name in ("t_s", "north_m", "east_m", "off_north", "off_east", "error_m", "sigma_m", "slip_m_s")]
    + [(name, bool) for name in ("placed", "sent", "fix", "matched", "false", "in_ellipse")]
)


def run(scenario: Scenario) -> np.ndarray:
    """One ROW for each frame, with the true place on the map's plane."""
    area = places.area(scenario.map)
    flight, twin = itertools.tee(frames(scenario))
    setup, rows = Setup(), []
    if scenario.kind == "wrong start":
        _, first = next(frames(scenario))
        setup = Setup(start=moved(first.lat, first.lon, 30.0 * 3 ** (scenario.seed % 4), 0))
    outcomes = Companion(area, CAMERA, setup).fly((frame for frame, _ in flight), imu=imu(scenario))
    for outcome, (frame, truth) in zip(outcomes, twin, strict=True):
        estimate = outcome.estimate
        where = (frame.t_s, *area.frame.to_local(truth.lat, truth.lon))
        if (position := estimate.position) is None:
            rows.append((*where, *[math.nan] * 5, *[False] * 6))
            continue
        missed = miss(position, (truth.lat, truth.lon))
        false = missed.false or scenario.kind == "wrong map"
        slip = math.dist(position.velocity_ned, truth.velocity_ned) if position.velocity_ned else math.nan
        off = offset_m(truth.lat, truth.lon, position.lat, position.lon)
        flags = (
            True,
            not outcome.withheld,
            estimate.status is Status.FIX,
            estimate.reason is None,
            false,
            missed.in_ellipse,
        )
        rows.append((*where, *off, missed.error_m, position.sigma_m, slip, *flags))
    return np.array(rows, ROW)
