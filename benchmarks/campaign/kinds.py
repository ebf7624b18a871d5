"""The kinds of flight. Each is a function that makes an ordinary flight, drawn at random, into one of its kind."""

import math
from collections.abc import Callable

import numpy as np

from benchmarks.campaign.plan import Plan

_CYCLE = 3  # of which the last flight is hostile

Kind = Callable[[Plan], None]
FRIENDLY: dict[str, Kind] = {}
HOSTILE: dict[str, Kind] = {}


def _among(kinds: dict[str, Kind]) -> Callable[[Kind], Kind]:
    return lambda kind: kinds.setdefault(kind.__name__.replace("_", "-"), kind)


friendly, hostile = _among(FRIENDLY), _among(HOSTILE)


def kind_of(seed: int) -> str:
    """The kinds take turns, so that a short campaign has its share of each."""
    cycle, place = divmod(seed, _CYCLE)
    if place == _CYCLE - 1:
        return list(HOSTILE)[cycle % len(HOSTILE)]
    return list(FRIENDLY)[(cycle * (_CYCLE - 1) + place) % len(FRIENDLY)]


def draw_plan(seed: int) -> Plan:
    kind = kind_of(seed)
    plan = ordinary(seed, kind, kind in HOSTILE)
    (FRIENDLY | HOSTILE)[kind](plan)
    return plan


def ordinary(seed: int, kind: str, hostile: bool) -> Plan:
    """A multicopter that is already in the air with no start, and the errors of a fair but uncalibrated aircraft."""
    plan = Plan(seed, kind, hostile, np.random.default_rng([seed, 100]))
    plan.height_m = plan.between(70, 150) if plan.hostile else plan.scaled(40, 190)
    plan.route_s = plan.between(60, 100) if plan.hostile else plan.between(90, 180)
    plan.set(seed=plan.seed, speed=plan.between(5, 15), acceleration=plan.between(1.5, 4))
    plan.set(wind=plan.vector(0, 7), gusts=plan.between(0.3, 1.8), drift=plan.vector(1, 4))
    plan.set(rate=float(plan.rng.choice([5, 10, 10, 10, 15])), imu_rate=float(plan.rng.choice([50, 100, 200, 400])))
    plan.set(compass_deg=plan.between(0, 5), heading_deg=plan.between(0, 1.5), tilt_deg=plan.between(0.2, 0.7))
    plan.set(height_share=plan.between(0, 0.03), focal_share=plan.rng.normal(0, 0.01), vibration=plan.scaled(0.5, 2))
    plan.set(mount_error_deg=tuple(plan.rng.normal(0, 0.7, 3)), delay_s=plan.between(0, 0.04), jitter_s=0.002)
    plan.set(readout_s=plan.between(0.005, 0.03) * plan.chance(0.5), dropouts=0.02 * plan.chance(0.2))
    if plan.chance(0.7):  # they stand in the map too, which gives the matcher landmarks that the imagery may lack
        plan.set(buildings=plan.between(0, 0.08), trees=plan.between(0, 0.15), lean_deg=plan.between(0, 15))
    return plan


def perhaps_hills(plan: Plan) -> None:
    if plan.chance(0.4):
        plan.relief, plan.dem = "rolling", plan.chance(0.5)
        plan.drop_m = min(0.3 * plan.height_m, plan.height_m - 35) * plan.between(0.3, 1)


def as_wing(plan: Plan, slowest: float, fastest: float) -> None:
    plan.set(aircraft="wing", speed=plan.between(slowest, fastest))


def _from_the_pad(plan: Plan) -> None:
    plan.height_m, plan.route_s, plan.start_off_m = plan.between(50, 90), plan.between(25, 45), 0.0
    plan.set(takeoff=True)


def _toward(plan: Plan, near_m: float, side_m: float) -> float:
    """Fly straight at a square whose edge is `near_m` away, and through it. Gives its side."""
    plan.centre_m, plan.straight_m = near_m + side_m / 2, near_m + side_m
    plan.set(speed=plan.between(8, 12))
    return side_m


def _calm(plan: Plan) -> None:
    """A fault that rocking would reveal at once can then stay hidden."""
    plan.set(gusts=plan.between(0.1, 0.5))


def _brisk(plan: Plan) -> None:
    """A quiet hover, and then hard starts and corners."""
    _calm(plan)
    plan.leg_m, plan.route_s = 150, plan.between(35, 55)
    plan.set(speed=plan.between(12, 16), acceleration=plan.between(7, 11), hover_s=12)


@friendly
def multicopter(plan: Plan) -> None:
    perhaps_hills(plan)
    plan.set(hover_s=plan.between(10, 40) * plan.chance(0.3))


@friendly
def sortie(plan: Plan) -> None:
    """From the pad and back to the ground. The start is the operator's, or that of a receiver that is then jammed."""
    plan.height_m, plan.route_s, plan.gps = plan.scaled(40, 130), plan.between(50, 100), plan.chance(0.5)
    plan.start_off_m = None if plan.gps else plan.between(0, 2)
    plan.set(takeoff=True, pad_s=8, receiver="jammed", fault_at_s=plan.between(10, 60))
    perhaps_hills(plan)


@friendly
def gimbal(plan: Plan) -> None:
    """Oblique, slewing and zooming. Every other one has the airframe's IMU in place of the camera's."""
    plan.set(gimbal=True, mount_pitch_deg=plan.between(0, 20), slew_deg=plan.between(0, 30), zoom=plan.scaled(1, 2))
    plan.set(airframe_imu=plan.seed % 2 == 1)
    perhaps_hills(plan)


@friendly
def wing(plan: Plan) -> None:
    plan.height_m = plan.scaled(60, 190)
    as_wing(plan, 16, 24)
    if plan.chance(0.4):
        plan.height_m, plan.start_off_m = min(plan.height_m, 120), 0.0
        plan.set(takeoff=True)
    else:
        perhaps_hills(plan)


@friendly
def high_wing(plan: Plan) -> None:
    plan.height_m = plan.scaled(200, 2000)
    as_wing(plan, 20, 35)
    perhaps_hills(plan)


# A look-alike wins.


@hostile
def twin(plan: Plan) -> None:
    plan.set(twin_m=_toward(plan, plan.between(120, 180), plan.between(2.2, 3) * plan.height_m))


@hostile
def solar_farm(plan: Plan) -> None:
    """It starts over the farm."""
    plan.leg_m = 150
    plan.set(panels_m=plan.between(300, 450), speed=plan.between(5, 9))


@hostile
def orchard(plan: Plan) -> None:
    plan.set(orchard_m=_toward(plan, plan.between(-100, 150), plan.between(250, 400)))


@hostile
def upside_down(plan: Plan) -> None:
    """The camera is mounted half a turn round, or the compass is as wrong.

    It starts in a hover, often over ground of which the map holds a twin that faces the other way.
    """
    _calm(plan)
    plan.route_s, plan.straight_m, plan.turned_twin = plan.between(25, 45), 350, plan.chance(0.6)
    plan.set(hover_s=plan.between(10, 25))
    plan.set(**{"compass_deg": 180} if plan.chance(0.5) else {"mount_error_deg": (180, 0, 0)})


@hostile
def leaning_trees(plan: Plan) -> None:
    plan.set(trees=plan.between(0.3, 0.7), buildings=plan.between(0, 0.15), lean_deg=plan.between(30, 45))


@hostile
def wrong_map(plan: Plan) -> None:
    plan.mapped = "elsewhere"
    plan.set(buildings=0, trees=0)


@hostile
def map_edge(plan: Plan) -> None:
    plan.mapped, plan.straight_m = "half", 500


@hostile
def map_hole(plan: Plan) -> None:
    plan.set(hole_m=_toward(plan, plan.between(120, 180), plan.between(200, 350)))


# Flow follows something else.


@hostile
def fog(plan: Plan) -> None:
    """A drifting deck closes in below an aircraft that hovers, and then flies on."""
    plan.route_s = 30
    plan.set(hover_s=plan.between(35, 55), fog=plan.between(0.85, 1), fog_share=plan.between(0.2, 0.6))
    plan.set(fog_from_s=plan.between(12, 20), fog_for_s=plan.between(20, 45), drift=plan.vector(1.5, 5))


@hostile
def cloud(plan: Plan) -> None:
    plan.set(cloud=plan.between(0.2, 0.6))


@hostile
def moving_water(plan: Plan) -> None:
    plan.set(water_m=_toward(plan, plan.between(120, 180), plan.between(300, 450)), current=plan.vector(1.5, 4))


@hostile
def rain_drops(plan: Plan) -> None:
    _calm(plan)
    plan.straight_m = 500
    plan.set(drops=int(plan.between(50, 150)))


@hostile
def lens_clutter(plan: Plan) -> None:
    _calm(plan)
    plan.set(clutter=plan.between(0.15, 0.45))


@hostile
def frozen_camera(plan: Plan) -> None:
    plan.set(frozen_camera=True, fault_at_s=plan.between(15, 30), fault_for_s=plan.between(3, 20))


# The barometer is taken for the height above the ground.


def _off_a_hill(plan: Plan, height_m: float, drop_m: float) -> None:
    _from_the_pad(plan)
    plan.height_m, plan.map_height_m, plan.relief, plan.drop_m, plan.straight_m = height_m, 100, "hilltop", drop_m, 350
    plan.set(speed=plan.between(8, 12), buildings=0, trees=0)


@hostile
def hill_takeoff(plan: Plan) -> None:
    """It flies out low from a hilltop, with no elevation model."""
    _off_a_hill(plan, plan.between(12, 22), plan.between(70, 120))
    plan.set(duration=plan.route_s + 15)


@hostile
def falling_ground(plan: Plan) -> None:
    """The same, but high enough over the hilltop for vision to lock first."""
    _off_a_hill(plan, plan.between(45, 65), plan.between(70, 120))
    plan.set(duration=plan.route_s + 30)


@hostile
def second_takeoff(plan: Plan) -> None:
    """It lands on lower ground, and takes off again."""
    _off_a_hill(plan, plan.between(40, 55), plan.between(15, 35))
    plan.straight_m, plan.leg_m = 130, 160
    plan.set(stops=1)


@hostile
def barometer_spikes(plan: Plan) -> None:
    plan.set(barometer_spike_m=plan.between(8, 40))


# One flag or number is believed against all else.


@hostile
def landed_in_air(plan: Plan) -> None:
    plan.set(landed_flag="in-air", fault_at_s=plan.between(15, 30), fault_for_s=plan.scaled(0.2, 5))


@hostile
def landed_stuck(plan: Plan) -> None:
    _from_the_pad(plan)
    plan.set(landed_flag="stuck", fault_at_s=0, fault_for_s=plan.between(45, 70))


def _on_the_receiver(plan: Plan, **options: object) -> None:
    _from_the_pad(plan)
    plan.start_off_m, plan.gps = None, True
    plan.set(**{"pad_s": 8} | options)


@hostile
def spoofed_pad(plan: Plan) -> None:
    _on_the_receiver(
        plan, pad_s=20, receiver="stepped", fault_at_s=plan.between(8, 14), spoof_m=plan.scaled(60, 20_000)
    )


@hostile
def spoofed_in_flight(plan: Plan) -> None:
    _on_the_receiver(plan, receiver="stepped", fault_at_s=plan.between(30, 60), spoof_m=plan.scaled(30, 5000))


@hostile
def drawn_away(plan: Plan) -> None:
    _on_the_receiver(plan, receiver="drawn", fault_at_s=plan.between(5, 50), spoof_m_s=plan.scaled(0.3, 3))


@hostile
def stale_start(plan: Plan) -> None:
    """It is placed by its receiver, switched off, carried away, and switched on under jamming."""
    _on_the_receiver(plan, pad_s=12, receiver="jammed", fault_at_s=12, carry_m=plan.between(80, 250), power_off=True)


@hostile
def carried_after_start(plan: Plan) -> None:
    _from_the_pad(plan)
    plan.set(carry_m=plan.between(30, 70))


@hostile
def wrong_start(plan: Plan) -> None:
    """In the air, where a start only says where to look first."""
    plan.start_off_m = plan.scaled(30, 800)


# A calibration error that flight could reveal, and instruments at their worst.


@hostile
def late_stamps(plan: Plan) -> None:
    plan.height_m = plan.between(150, 185)
    _brisk(plan)
    plan.set(delay_s=plan.between(0.25, 0.48))


@hostile
def wrong_focal(plan: Plan) -> None:
    _brisk(plan)
    plan.set(focal_share=math.exp(plan.between(0.15, 0.3) * plan.rng.choice([-1, 1])) - 1)


@hostile
def wandering_attitude(plan: Plan) -> None:
    plan.set(tilt_deg=plan.between(2, 5), heading_deg=plan.between(4, 12))


@hostile
def rough_air(plan: Plan) -> None:
    """With a slow rolling shutter, strong vibration, and lost frames and IMU samples."""
    plan.set(gusts=plan.between(2.5, 4), wind=plan.vector(6, 11), readout_s=plan.between(0.03, 0.07), shutter_s=0.008)
    plan.set(vibration=plan.between(3, 6), imu_dropouts=plan.between(0.01, 0.05), dropouts=0.1)
