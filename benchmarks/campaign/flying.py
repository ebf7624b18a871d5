"""One flight through the path that flies, and what the autopilot's own parser would read from it."""

import io
import math
import os
import shlex
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from benchmarks.campaign.plan import Plan
from benchmarks.campaign.sites import FRAME
from benchmarks.campaign.staging import Staged, stage
from geoloc_ros.autopilot.sender import PERIOD_S
from geoloc_ros.autopilot.settings import BridgeSettings
from geoloc_ros.jobs import write_whole
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.onboard.companion import Companion
from geoloc_ros.sim.folders import claim, save_flight

# `t_s` counts only the time for which the aircraft is switched on. `flown_m` is the length of its track until then.
SAMPLE = np.dtype([(name, np.float32) for name in ("t_s", "flown_m", "error_m", "sigma_m", "velocity_error_m_s")])


def _none() -> np.ndarray:
    return np.zeros(0, SAMPLE)


@dataclass
class Flown:
    seed: int
    kind: str
    hostile: bool
    imagery: str = ""
    dates: int = 0
    added: bool = False  # generated things stand both in the flight and in its map
    height_m: float = math.nan
    duration_s: float = 0.0
    frames: int = 0
    sent: np.ndarray = field(default_factory=_none)  # each valid MAVLink fix
    reported: np.ndarray = field(default_factory=_none)  # each frame that has a position, sent or not
    # Sums, and their degrees of freedom: the horizontal velocity's NEES in the air, and the features' NIS.
    nees: np.ndarray = field(default_factory=lambda: np.zeros(2))
    nis: np.ndarray = field(default_factory=lambda: np.zeros(2))
    withheld: str = ""  # the commonest reason for not sending a frame
    staging_s: float = 0.0  # CPU time to set the scene
    mapping_s: float = 0.0
    rendering_s: float = 0.0
    flying_s: float = 0.0
    crash: str = ""

    def to_bytes(self) -> bytes:
        np.savez_compressed(file := io.BytesIO(), **asdict(self))
        return file.getvalue()

    @classmethod
    def read(cls, path: Path) -> "Flown":
        with np.load(path) as stored:
            return cls(**{name: value if value.ndim else value.item() for name, value in stored.items()})


def fly(plan: Plan, built_in: bool = False) -> Flown:
    """A flight that raises an error is kept, with its traceback, so that it can neither hide nor stop the rest."""
    flown = Flown(plan.seed, plan.kind, plan.hostile)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            began = time.process_time()
            staged = stage(plan, built_in, Path(scratch))
            flown.imagery, flown.dates = staged.site.source.name, len(staged.site.source.dates)
            flown.added = staged.scene.changes_map
            flown.height_m, flown.staging_s = plan.height_m, time.process_time() - began
            area = Map.open(staged.build_map(Path(scratch)))
            flown.mapping_s = time.process_time() - began - flown.staging_s
            fly_staged(staged, area, flown)
    except Exception:
        flown.crash = traceback.format_exc()
    return flown


def fly_into(built_in: bool, job: tuple[Plan, Path]) -> str:
    """For a worker process. Gives a line of progress."""
    for name in ("RANK", "WORLD_SIZE"):  # or building the map would wait for the other processes' shares of it
        os.environ.pop(name, None)
    flown = fly(job[0], built_in)
    write_whole(job[1], flown.to_bytes())
    return f"flight {flown.seed}, {flown.kind} over {flown.imagery}" + ", which raised an error" * bool(flown.crash)


def decoded(parser: mavlink.MAVLink, frame: bytes) -> tuple[float, ...] | None:
    """A valid HIL_GPS fix's latitude, longitude, sigma and velocity."""
    message = parser.decode(bytearray(frame))
    if message.fix_type < mavlink.GPS_FIX_TYPE_3D_FIX:
        return None
    return message.lat / 1e7, message.lon / 1e7, *(np.array([message.eph, message.vn, message.ve, message.vd]) / 100)


def fly_staged(staged: Staged, area: Map, flown: Flown) -> None:
    simulation, parser, delay_s = staged.simulation, mavlink.MAVLink(None), BridgeSettings().delay_s
    plan, sent, reported, withheld = staged.plan, [], [], Counter()

    def hear(now_s: float, frame: bytes) -> None:
        """PX4 ignores a message's stamp, and takes it to describe the instant one delay ago."""
        if fix := decoded(parser, frame):
            sent.append((now_s - delay_s, *fix))

    def frames() -> Iterator[Frame]:
        for frame, _ in timed(simulation):
            yield frame
            flown.nis += companion.navigator.localizer.nis

    def timed(simulated: Iterable) -> Iterator:
        began = time.process_time()
        for item in simulated:
            flown.rendering_s += time.process_time() - began
            yield item
            began = time.process_time()

    began = time.process_time()
    companion = Companion(area, simulation.camera, staged.setup, hear)
    gps, imu = simulation.gps() if plan.gps else (), simulation.imu(plan.options["imu_rate"]) if plan.imu else ()
    for outcome in companion.fly(frames(), gps, timed(imu)):
        if at := outcome.estimate.position:
            reported.append((outcome.estimate.t_s, at.lat, at.lon, at.sigma_m, *(at.velocity_ned or [math.nan] * 3)))
            if at.velocity_ned and simulation.motion.airborne(outcome.estimate.t_s):
                slip_m_s = math.dist(at.velocity_ned[:2], simulation.motion.velocity(outcome.estimate.t_s)[:2])
                flown.nees += (slip_m_s / at.sigma_velocity) ** 2, 2
        withheld.update([outcome.withheld.name] if outcome.withheld else [])
    flown.flying_s = time.process_time() - began - flown.rendering_s
    ticks_s = np.arange(0, simulation.duration_s, PERIOD_S)
    powered_s = ticks_s[simulation.powered(ticks_s)]
    flown.duration_s, flown.frames = len(powered_s) * PERIOD_S, len(simulation)
    flown.sent, flown.reported = (scored(staged, rows, powered_s) for rows in (sent, reported))
    flown.withheld = withheld.most_common(1)[0][0] if withheld else ""


def scored(staged: Staged, rows: list[tuple], powered_s: np.ndarray) -> np.ndarray:
    """Rows of time, latitude, longitude, sigma and velocity → `SAMPLE`s, of the instants within the flight."""
    table, simulation = np.array(rows).reshape(-1, 7), staged.simulation
    table = table[(table[:, 0] > -PERIOD_S / 2) & (table[:, 0] < powered_s[-1] + PERIOD_S / 2)]
    table = table[simulation.powered(table[:, 0])]
    (t_s, lat, lon, sigma_m), velocity = table.T[:4], table[:, 4:]
    samples = np.zeros(len(t_s), SAMPLE)
    samples["t_s"], samples["sigma_m"] = np.interp(t_s, powered_s, np.arange(len(powered_s)) * PERIOD_S), sigma_m
    steps_m = np.hypot(*simulation.motion.velocity(powered_s).T[:2]) * PERIOD_S
    samples["flown_m"] = np.interp(t_s, powered_s, np.cumsum(steps_m) - steps_m)
    offsets = np.column_stack(FRAME.to_local(lat, lon)) - simulation.motion.position(t_s)[:, :2]
    samples["error_m"] = np.linalg.norm(offsets, axis=1)
    samples["velocity_error_m_s"] = np.linalg.norm(velocity - simulation.motion.velocity(t_s), axis=1)
    return samples


def export(plan: Plan, built_in: bool, folder: Path) -> str:
    """Write the flight, in PNG so that it loses nothing, and its map. Gives the command that replays it."""
    claim(folder)
    staged = stage(plan, built_in, folder)
    area = staged.build_map(folder)
    save_flight(folder, staged.simulation, imu_hz=plan.options["imu_rate"], suffix=".png")
    if not plan.imu:
        (folder / "imu.csv").unlink()
    words = ["geoloc", "replay", str(folder), "--map", str(area), "-o", str(folder / "out")]
    words += ["--start", "{},{}".format(*staged.setup.start)] if staged.setup.start else []
    return shlex.join([*words, *["--gps"] * plan.gps, *["--gimbal"] * staged.setup.settings.gimbal])
