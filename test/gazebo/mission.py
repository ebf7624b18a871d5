"""`make sim`: take off, fly 1 km at 100 m over winter ground on a summer map, and land, with no GPS."""

import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from judge import Log, judge, judge_imu
from link import NODES, Link
from pilot import CLIMB, DELAY_S, DESCENT, Pilot
from vehicle import STEP_S, PointMass

from geoloc_ros.autopilot.causes import Cause, Finding, Level
from geoloc_ros.cli.progress import stages
from geoloc_ros.cli.running import run
from geoloc_ros.errors import Refusal
from geoloc_ros.flights.flight import Flight
from geoloc_ros.flights.outputs import write_outputs
from geoloc_ros.flights.replay import Result, preview, preview_stride
from geoloc_ros.geometry.attitude import rotation
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.messages import Estimate, Position, Status
from geoloc_ros.sim.demo import HEIGHT_M, tour, write_map
from geoloc_ros.sim.gazebo import write_world
from geoloc_ros.sim.optics import Chip
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.rig import CAMERA
from geoloc_ros.sim.sensors import Instruments
from geoloc_ros.sim.world import FRAME, world_ground

HIGH_M = 500.0
LIMIT_S = 280.0  # besides climbing and descending. The mission takes about half of that
PAD_ALTITUDE_M = 431.0  # by the barometer, so that a lost zero cannot pass for a kept one
ON_GROUND_M = 0.03
WRONG_START = (-18.0, 24.0)  # 30 m
DRIFT_NED, DRIFT_FROM_M, DRIFT_TO_M = np.array([1.5, -2.0, 0]), 1.0, 15.0
KILL_AT = {"localizer": 0.3, "autopilot_bridge": 0.65}  # shares of the route
DEAD_S = 4.0  # what a respawn takes on a small computer

app = typer.Typer(add_completion=False)


@app.command(help=__doc__)
def main(
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the report and the logs.")] = Path(
        "runs/sim"
    ),
    kill: Annotated[bool, typer.Option("--kill", help="Kill each node in flight, and start it again.")] = False,
    drift: Annotated[bool, typer.Option("--drift", help="Blow it sideways in the climb.")] = False,
    wrong_start: Annotated[bool, typer.Option("--wrong-start", help="Give a start that is 30 m wrong.")] = False,
    high: Annotated[bool, typer.Option("--high", help="Fly at 500 m, which needs the raw IMU.")] = False,
    no_gazebo: Annotated[bool, typer.Option("--no-gazebo", help="Fly a point mass, seen by our renderer.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="Of the sensors' errors.")] = 0,
):
    out, ground, log = out.absolute(), world_ground("winter"), Log(wrong_start=wrong_start)
    route = tour(HIGH_M if high else HEIGHT_M)
    with stages() as progress, ExitStack() as stack:
        area = write_map(out, progress)
        for earlier in ("state.json", "report.html", *(f"{name}.log" for name in NODES)):
            (out / earlier).unlink(missing_ok=True)
        if no_gazebo:
            vehicle = PointMass(ground)
        else:
            from multicopter import Multicopter

            write_world(out / "world", ground, progress=progress)
            vehicle = stack.enter_context(closing(Multicopter(out / "world", out / "gazebo.log")))
        start = "{:.8f},{:.8f}".format(*FRAME.to_geodetic(*WRONG_START if wrong_start else (0.0, 0.0)))
        parameters = {"map": area, "start": start, "state_file": out / "state.json", "learned": out}
        link = stack.enter_context(closing(Link(out, parameters)))
        link.start(*NODES)
        steps = list(fly(vehicle, link, log, route, KILL_AT if kill else {}, drift, seed, progress))

    checks = [*judge(log, route), judge_imu(log)]
    notes = ["These are the HIL_GPS frames that the mission was flown on."]
    notes += [f"{'pass' if passed else 'FAIL'}: {line}" for passed, line in checks]
    steps = steps[: -round(DELAY_S / STEP_S)]  # the bridge had yet to describe these
    sent, stride = {round(gps.t_s, 2): gps for gps in log.frames if gps.valid}, preview_stride(len(steps))
    results = [step.result(sent, shown=index % stride == 0) for index, step in enumerate(steps)]
    places = (FRAME.to_geodetic(*map(float, true_ned[:2])) for true_ned in log.true_ned)
    truth = {result.name: place for result, place in zip(results, places, strict=False)}
    flight = Flight(out, CAMERA, [], lambda indices: iter(()), truth, notes)
    typer.echo(write_outputs(out, flight, results, Map.open(area)))
    raise typer.Exit(0 if all(passed for passed, _ in checks) else 1)


def fly(vehicle, link, log, route, kill_at, drift, seed, progress):
    pilot, instruments, chip = Pilot(route), Instruments(Errors(), seed), Chip(CAMERA, Errors(), seed)
    command, pad_m, t_s, done_s = None, None, 0.0, LIMIT_S + route[0, 2] * (1 / CLIMB + 1 / DESCENT)
    while t_s < done_s:
        sample = vehicle.step(command)
        t_s, true_height_m = sample.t_s, -sample.true_ned[2]
        pad_m = sample.height_m if pad_m is None else pad_m
        height_m, landed = instruments.height(t_s, sample.height_m - pad_m), true_height_m < ON_GROUND_M
        attitudes = [(stamp_s, instruments.attitude(stamp_s, body)) for stamp_s, body in sample.attitudes]
        image, began = chip(t_s, sample.image), time.perf_counter()
        for gps in link.exchange(
            t_s, image, attitudes, PAD_ALTITUDE_M + height_m, landed, sample.imu, sample.airspeed_m_s
        ):
            pilot.hear(gps)
            log.frames.append(gps)
        yield Step(t_s, height_m, attitudes[-1][1], link, (time.perf_counter() - began) * 1000, preview(image))

        drifting = drift and pilot.phase == "climb" and DRIFT_FROM_M < true_height_m < DRIFT_TO_M
        command = pilot.steer(t_s, rotation(*attitudes[-1][1]), height_m, landed, drifting)
        if drifting:
            command = command[0] + sample.attitudes[-1][1].T @ DRIFT_NED, command[1]
            log.drift_s.append(t_s)
        for name, share in kill_at.items():
            if name not in log.kills and pilot.share >= share:
                link.kill(name)
                log.kills[name] = t_s, t_s + DEAD_S
            elif name in log.kills and abs(t_s - log.kills[name][1]) < 1e-3:
                link.start(name)
        log.imu += sample.imu
        log.attitudes.append((attitudes[-1][0], *attitudes[-1][1]))
        log.times_s.append(t_s)
        log.true_ned.append(sample.true_ned)
        log.phases.append(pilot.phase)
        done_s = min(done_s, t_s + 1) if pilot.phase == "done" else done_s
        progress("Route", round(pilot.share * 100), 100)


class Step:
    """One camera frame, for the report."""

    def __init__(self, t_s, height_m, attitude, link, ms, jpeg):
        self._t_s, self._height_m, self._attitude, self._ms, self._jpeg = t_s, height_m, attitude, ms, jpeg
        self._status = Status.FIX if link.status == Status.FIX else Status.COAST
        self._reason = next((reason for reason in Refusal if reason.value == link.cause), None)

    def result(self, sent, shown):
        """With the frame that the bridge later sent about this instant."""
        gps = sent.get(round(self._t_s, 2))
        estimate = Estimate(self._t_s, Status.LOST, None, self._reason)
        if gps:
            rays = CAMERA.outline[::4] @ rotation(*self._attitude).T
            corners = FLAT.intersect(np.r_[gps.place, -max(self._height_m, 0)], rays)
            position = Position(
                *FRAME.to_geodetic(*map(float, gps.place)),
                height_m=self._height_m,
                altitude_m=gps.altitude_m,
                yaw_deg=self._attitude[0],
                sigma_m=gps.eph_m,
                covariance_ne=np.eye(2) * gps.eph_m**2,
                sigma_height_m=np.nan,
                velocity_ned=tuple(gps.velocity_ned),
                sigma_velocity=None,
                footprint=np.column_stack(FRAME.to_geodetic(*corners.T[:2])),
                above_ground_m=self._height_m,
            )
            estimate = Estimate(self._t_s, self._status, position, self._reason)
        withheld = None if gps else Finding.of(self._reason, Level.ERROR) if self._reason else Cause.NO_POSITION.found()
        return Result(f"{self._t_s:.1f} s", estimate, self._ms, withheld, self._jpeg if shown else None)


if __name__ == "__main__":
    run(app)
