"""From a user's files and options to a simulated flight."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.flights.cameras import read_camera
from geoloc_ros.flights.flight import check_length
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.maps.build import Progress
from geoloc_ros.maps.elevation import read_terrain
from geoloc_ros.maps.georeference import parse_crs
from geoloc_ros.maps.imagery import open_imagery
from geoloc_ros.maps.manifest import MANIFEST
from geoloc_ros.maps.map import Map
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.folders import save_flight
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.motion import Air, Motion
from geoloc_ros.sim.multicopter import Multicopter, Sortie
from geoloc_ros.sim.options import Errors, Faults, Mission, Payload
from geoloc_ros.sim.rig import CAMERA, Rig
from geoloc_ros.sim.route import from_plan, pattern
from geoloc_ros.sim.scene import Scene
from geoloc_ros.sim.scenery import Scenery, Visibility
from geoloc_ros.sim.surface import read_surface
from geoloc_ros.sim.wing import Wing

MAP_IMAGERY = "map.tif"
_CLEARED_M = 30.0  # the ground is kept clear wherever the aircraft is lower than this, which tops any generated thing
_PAD_EVERY_S = 0.25


def open_ground(paths: Sequence[Path], dem: Path | None = None, crs: str | None = None) -> Ground:
    """One map, or whatever `map build` takes. A map brings its own terrain unless `dem` is given."""
    if len(paths) == 1 and (paths[0] / MANIFEST).is_file():
        area = Map.open(paths[0])
        ground, needed = Ground(area.frame, area.grid, area.read, area.terrain), None
    else:
        imagery = open_imagery(paths, crs)
        ground, needed = Ground.of(imagery, FLAT), imagery.places() if dem else None
    if dem:
        ground.terrain = read_terrain(dem, ground.frame, ground.grid, needed, parse_crs(crs) if crs else None)
    return ground


@dataclass(frozen=True)
class Rehearsal:
    """All that can be chosen about a flight, but for its ground."""

    mission: Mission = field(default_factory=Mission)
    payload: Payload = field(default_factory=Payload)
    errors: Errors = field(default_factory=Errors)
    faults: Faults = field(default_factory=Faults)
    scenery: Scenery = field(default_factory=Scenery)
    visibility: Visibility = field(default_factory=Visibility)

    def __post_init__(self) -> None:
        mission, wing = self.mission, self.mission.aircraft == "wing"
        mistakes = {
            "Give --plan or --pattern, not both.": mission.plan and mission.pattern,
            "A wing cannot hover, stop or be carried. Leave out --hover-s, --stops and --carry-m.": wing
            and (mission.hover_s or mission.stops or mission.carry_m),
            "--carry-m and --stops need --takeoff.": (mission.carry_m or mission.stops) and not mission.takeoff,
            "--power-off needs --carry-m.": self.faults.power_off and not mission.carry_m,
            "--slew-deg needs --gimbal.": self.payload.slew_deg and not self.payload.gimbal,
            "--airframe-imu needs --gimbal.": self.payload.airframe_imu and not self.payload.gimbal,
        }
        for mistake in filter(mistakes.get, mistakes):
            raise InputError(mistake)

    def route(self, ground: Ground) -> Array:
        mission = self.mission
        if mission.plan:
            return from_plan(mission.plan, ground, mission.height)
        return pattern(mission.pattern or "loop", ground.grid, mission.height or 100, mission.seed)

    def motion(self, ground: Ground, route: Array) -> Motion:
        mission, air = self.mission, Air(self.mission.wind, self.mission.gusts)
        both = mission.takeoff, air, mission.seed, ground.terrain.elevation
        if mission.aircraft == "wing":
            return Wing(route, mission.speed or 20, *both, mission.pad_s)
        stops = set(np.linspace(0, len(route) - 1, mission.stops + 2).round().astype(int).tolist())
        if len(stops) < mission.stops + 2 and mission.stops:
            raise InputError(f"The route has {len(route) - 2} waypoints between its ends. Give fewer --stops.")
        sortie = Sortie(mission.acceleration, mission.hover_s, stops, mission.pad_s, mission.carry_m)
        return Multicopter(route, mission.speed or 10, *both, sortie)

    def scene(self, ground: Ground, motion: Motion, centre: Array | None = None, crs: str | None = None) -> Scene:
        """Its squares lie round `centre`, or else under the middle of the flight. Nothing grows near a landing."""
        duration_s = min(self.mission.duration or math.inf, motion.duration_s)
        t_s = np.arange(0, duration_s, _PAD_EVERY_S)
        path, elevation = motion.position(t_s), ground.terrain.elevation
        clearance_m = elevation(motion.takeoff_place()) - path[:, 2] - elevation(path[:, :2])
        pads = np.unique(path[clearance_m < _CLEARED_M, :2].round(), axis=0)
        centre = motion.position(duration_s / 2)[:2] if centre is None else centre
        return Scene(ground, self.scenery, centre, pads, self.mission.seed, crs)

    def simulation(self, scene: Scene, motion: Motion) -> Simulation:
        """It logs the camera's own angles, so that replay needs no mount."""
        payload, mission = self.payload, self.mission
        mount = payload.mount_yaw_deg, payload.mount_pitch_deg, payload.mount_roll_deg
        camera = read_camera(payload.camera) if payload.camera else CAMERA
        moving = payload.gimbal, payload.slew_deg, payload.zoom
        rig = Rig(camera, mount, *moving, logs_camera=True, airframe_imu=payload.airframe_imu)
        timing = payload.rate, mission.duration or math.inf, mission.seed
        return Simulation(scene.ground, motion, rig, self.errors, *timing, self.faults, self.visibility)


def rehearse(
    out: Path, ground: Ground, rehearsal: Rehearsal, progress: Progress, mapped: Ground | None, crs: str | None = None
) -> str:
    """Write a flight folder, and describe it. If the scenery belongs on the map too, `mapped` is written with it."""
    if surface := rehearsal.scenery.surface:  # the route and the landings need its bare earth
        ground.terrain = read_surface(surface, ground, crs)[0]
    motion = rehearsal.motion(ground, rehearsal.route(ground))
    scene = rehearsal.scene(ground, motion, crs=crs)
    simulation = rehearsal.simulation(scene, motion)
    check_length(out, len(simulation))
    if not len(simulation):
        raise InputError("Every frame dropped out. Give a longer --duration, fewer --dropouts, or a later fault.")
    save_flight(out, simulation, progress, rehearsal.payload.imu_rate)
    summary = f"Simulated {len(simulation):,} frames over {simulation.times_s[-1]:.0f} s."
    (out / MAP_IMAGERY).unlink(missing_ok=True)
    if not (scene.changes_map or mapped):
        return summary
    scene.write_map(out / MAP_IMAGERY, mapped or ground)
    return f"{summary}\nBuild this flight's map from: {out / MAP_IMAGERY}"
