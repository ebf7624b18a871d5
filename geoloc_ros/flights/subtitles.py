"""The telemetry that DJI aircraft write as subtitles, in the wordings of their several generations."""

import math
import re
from collections import Counter
from pathlib import Path

from geoloc_ros.errors import InputError
from geoloc_ros.flights.sensors import Sensors
from geoloc_ros.geometry.geodesy import LatLon, is_place, offset_m
from geoloc_ros.sensors.telemetry import from_angles, from_gimbal

Cue = tuple[float, str]  # its start in seconds, and its text

_N = r"\s{0,3}([-+]?\d{1,6}(?:\.\d{1,12})?)"
# Each ends on something after its number, so that a number cut short by the file's end is not read.
_HEIGHT = re.compile(rf"(?:rel_alt ?:|BAROMETER ?[:(]|\bHb ?:|\bH ){_N} ?(ft)?(?:[^\d.]|(?<=\.\d)$)")
_ALTITUDE = re.compile(rf"\[altitude ?:{_N}\]")  # above the sea on some models, and above take-off on others
_NAMED_PLACE = re.compile(rf"latitude ?:{_N}\] ?\[longt?itude ?:{_N}\]")
_PAIR = re.compile(rf"(?:GPS|RTK) ?\({_N},{_N}[,)]")
_NAMED_GIMBAL = re.compile(rf"gb_yaw ?:{_N} gb_pitch ?:{_N} gb_roll ?:{_N}[^\d.]")
_GIMBAL_PRY = re.compile(rf"G\.PRY ?\({_N}[^,]{{0,3}},{_N}[^,]{{0,3}},{_N}[^\d.]")
_FOCAL = re.compile(rf"focal_len ?:{_N}\]")

_CUE_S = 1.1  # older models write one cue a second
_NEAR_M = 200_000.0  # wider than any map
_FOOT_M = 0.3048
_COARSE_DECIMALS = 4


def read_subtitles(path: Path, cues: list[Cue], near: LatLon | None) -> tuple[Sensors, float | None]:
    """The telemetry, and the lens's 35 mm equivalent if it is given."""
    sensors = Sensors()
    sensors.of_gimbal = True
    sensors.attitudes.gap_s = sensors.attitudes.hold_s = _CUE_S
    pairs: list[tuple[float, float, float]] = []
    focals: Counter[str] = Counter()
    for t_s, text in cues:
        if found := _HEIGHT.search(text):
            sensors.add_height(t_s, float(found[1]) * (_FOOT_M if found[2] else 1))
        elif found := _ALTITUDE.search(text):
            sensors.barometer.add(t_s, float(found[1]))
        if found := _NAMED_PLACE.search(text):
            sensors.add_truth(t_s, float(found[1]), float(found[2]))
        elif (found := _PAIR.search(text)) and any(pair := (float(found[1]), float(found[2]))):
            pairs.append((t_s, *pair))
        if found := _NAMED_GIMBAL.search(text):
            sensors.add_attitude(t_s, from_gimbal(from_angles(*map(float, found.groups()))))
        elif found := _GIMBAL_PRY.search(text):
            pitch, roll, yaw = map(float, found.groups())
            sensors.add_attitude(t_s, from_gimbal(from_angles(yaw, pitch, roll)))
        focals.update(_FOCAL.findall(text))
    if not (sensors.has_height or sensors.places or pairs):
        raise InputError(f"{path} holds no DJI telemetry. Turn on the aircraft's video subtitles, or give --log.")
    if pairs:
        _add_pairs(path, sensors, pairs, near)
    if not focals:
        return sensors, None
    focal = focals.most_common(1)[0][0]
    return sensors, max(0, float(focal) / (1 if "." in focal else 10))  # older models write tenths of a millimetre


def _add_pairs(path: Path, sensors: Sensors, pairs: list[tuple[float, float, float]], near: LatLon | None) -> None:
    """GPS(a, b) has the latitude first on some models and second on others."""
    _, first, second = pairs[0]
    orders = [step for step in (1, -1) if is_place(*(first, second)[::step])]
    if len(orders) == 2 and near:
        away_m = {step: math.hypot(*offset_m(*near, *(first, second)[::step])) for step in orders}
        orders = [step for step in orders if away_m[step] < min(_NEAR_M, away_m[-step] / 2)]
    if len(orders) != 1:
        sensors.notes.append(
            f"In {path.name} it is ambiguous which of GPS ({first}, {second}) is the latitude and which the longitude, "
            "and the map does not settle it, so nothing is scored."
        )
        return
    for t_s, *pair in pairs:
        sensors.add_truth(t_s, *pair[:: orders[0]])
    if all(round(value, _COARSE_DECIMALS) == value for _, *pair in pairs for value in pair):
        sensors.notes.append(f"{path.name} rounds GPS to 11 m, and the errors include that.")
