"""From a user's files and options to a simulated flight."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from geoloc_ros.errors import InputError
from geoloc_ros.flights.cameras import read_camera
from geoloc_ros.flights.flight import check_length
from geoloc_ros.geometry.attitude import angles, rotation
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.maps.build import Progress
from geoloc_ros.maps.elevation import read_terrain
from geoloc_ros.maps.georeference import parse_crs
from geoloc_ros.maps.imagery import open_imagery
from geoloc_ros.maps.manifest import MANIFEST
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sim.flight import CAMERA, Rig, Simulation, counted
from geoloc_ros.sim.folders import save_flight
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.motion import Trajectory
from geoloc_ros.sim.options import Errors, Mission, Payload
from geoloc_ros.sim.route import from_plan, pattern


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


def rehearse(out: Path, ground: Ground, mission: Mission, payload: Payload, errors: Errors, progress: Progress) -> str:
    """Write a flight folder, and describe it. It logs the camera's own angles, so replay needs no mount."""
    if mission.plan and mission.pattern:
        raise InputError("Give --plan or --pattern, not both.")
    if mission.plan:
        route = from_plan(mission.plan, ground, mission.height)
    else:
        route = pattern(mission.pattern or "loop", ground.grid, mission.height or 100, mission.seed)
    mount = payload.mount_yaw_deg, payload.mount_pitch_deg, payload.mount_roll_deg
    rig = Rig(read_camera(payload.camera) if payload.camera else CAMERA, mount, payload.gimbal)
    trajectory = Trajectory(route, mission.speed, mission.takeoff, mission.wind, mission.seed)
    simulation = Simulation(ground, trajectory, rig, errors, payload.rate, mission.duration or math.inf, mission.seed)
    check_length(out, len(simulation))
    if not len(simulation):
        raise InputError("Every frame dropped out. Give a longer --duration, or fewer --dropouts.")

    def of_camera(frame: Frame) -> Frame:
        carrier = rotation(frame.yaw_deg or 0, frame.pitch_deg or 0, frame.roll_deg or 0)
        yaw, pitch, roll = angles(carrier if rig.gimbal else carrier @ rotation(*mount))
        return replace(frame, yaw_deg=yaw, pitch_deg=pitch, roll_deg=roll)

    frames = counted(simulation, "Flight", len(simulation), progress)
    save_flight(out, rig.camera, ((of_camera(frame), truth) for frame, truth in frames))
    return f"Simulated {len(simulation):,} frames over {simulation.times_s[-1]:.0f} s."
