"""The route of a QGroundControl plan."""

import codecs
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from geoloc_ros.errors import InputError

MAX_PLAN_BYTES = 50_000_000  # 700 bytes for each of the 65,535 items that MAVLink can count
_MAX_STEPS = 200_000

# Values of MAV_CMD and MAV_FRAME.
_WAYPOINT, _RETURN, _LAND, _JUMP = 16, 20, 21, 177
_LANDINGS = {_LAND, 85}
_MOVES = {_WAYPOINT, 17, 18, 19, 22, 31, 82, 84, *_LANDINGS}  # also loiters, take-offs and spline waypoints
_ABOVE_SEA, _ABOVE_HOME, _ABOVE_TERRAIN = (0, 5), (3, 6), (10, 11)

_Place = tuple[FiniteFloat, FiniteFloat, FiniteFloat | None]


class Waypoint(NamedTuple):
    """`height_m` is above take-off, or None where the plan follows the terrain or does not say."""

    lat: float
    lon: float
    height_m: float | None


class _Simple(BaseModel):
    type: Literal["SimpleItem"] = "SimpleItem"
    command: int
    frame: int
    params: Annotated[list[FiniteFloat | None], Field(min_length=7, max_length=7)]
    jump_id: int | None = Field(None, alias="doJumpId")


class _Transects(BaseModel):
    items: list[_Simple] = Field(alias="Items")


class _Complex(BaseModel):
    type: Literal["ComplexItem"]
    kind: str = Field(alias="complexItemType")
    transects: _Transects | None = Field(None, alias="TransectStyleComplexItem")
    polygon: list[tuple[FiniteFloat, FiniteFloat]] = []
    approach: _Place | None = Field(None, alias="landingApproachCoordinate")
    landing: _Place | None = Field(None, alias="landCoordinate")
    relative: bool = Field(True, alias="altitudesAreRelative")

    def steps(self) -> list[_Simple]:
        """The plain items that it stands for, or none if the plan does not store them."""
        if self.transects:
            return self.transects.items
        if self.kind == "StructureScan":
            return [_move(_WAYPOINT, _ABOVE_TERRAIN[0], *corner, None) for corner in self.polygon + self.polygon[:1]]
        if self.approach and self.landing:
            frame = (_ABOVE_HOME if self.relative else _ABOVE_SEA)[0]
            return [_move(_WAYPOINT, frame, *self.approach), _move(_LAND, frame, *self.landing)]
        return []


class _Mission(BaseModel):
    home: _Place = Field(alias="plannedHomePosition")
    items: list[Annotated[_Simple | _Complex, Field(discriminator="type")]]


class _Plan(BaseModel):
    file_type: Literal["Plan"] = Field(alias="fileType")
    mission: _Mission


def read_plan(path: Path) -> list[Waypoint]:
    """The places flown through, in order, from home at height 0. Each jump is taken once."""
    mission = _parse(path)
    steps: list[_Simple] = []
    for item in mission.items:
        if isinstance(item, _Complex) and not item.steps():
            raise InputError(
                f"{path} stores no waypoints for its {item.kind!r}. Save it again in QGroundControl 4 or later."
            )
        steps += item.steps() if isinstance(item, _Complex) else [item]

    numbers: dict[float | None, int] = {step.jump_id: at for at, step in enumerate(steps) if step.jump_id is not None}
    route, at, jumped = [Waypoint(*mission.home[:2], 0.0)], 0, set()
    for _ in range(_MAX_STEPS):
        if at == len(steps):
            break
        step, last, at = steps[at], route[-1], at + 1
        if step.command in _MOVES:
            route += _legs(path, step, last, mission.home[2])
        elif step.command == _RETURN:
            route += [route[0]._replace(height_m=last.height_m), route[0]]
        elif step.command == _JUMP and step.params[1] and at not in jumped:
            jumped.add(at)
            at = numbers.get(step.params[0], at)
    else:
        raise InputError(f"{path} is past the limit of {_MAX_STEPS:,} steps, its loops included. Split the plan.")
    for point in route:
        if abs(point.lat) > 90 or abs(point.lon) > 180:
            raise InputError(f"{path} has a waypoint at {point.lat:g}, {point.lon:g}, which is nowhere. Correct it.")
    if len(route) == 1:
        raise InputError(f"{path} has no waypoints. Add the route in QGroundControl, and save it again.")
    return [point for point, before in zip(route, [None, *route], strict=False) if point != before]


def _parse(path: Path) -> _Mission:
    if path.stat().st_size > MAX_PLAN_BYTES:
        raise InputError(f"{path} is past a plan's limit of {MAX_PLAN_BYTES // 10**6} MB. Give a QGroundControl .plan.")
    try:
        return _Plan.model_validate_json(path.read_bytes().removeprefix(codecs.BOM_UTF8)).mission
    except ValidationError as error:
        fault = error.errors()[0]
        cause = " ".join([*map(str, fault["loc"]), fault["msg"]])
        raise InputError(
            f"{path} is not a whole QGroundControl plan ({cause}). Save it again as a .plan file."
        ) from None


def _move(command: int, frame: int, *place: float | None) -> _Simple:
    return _Simple(command=command, frame=frame, params=[0, 0, 0, 0, *place], doJumpId=None)


def _legs(path: Path, step: _Simple, last: Waypoint, home_m: float | None) -> list[Waypoint]:
    lat, lon, altitude_m = step.params[4:]
    if lat is None or lon is None or lat == lon == 0:  # MAVLink's ways to say "here"
        lat, lon = last.lat, last.lon
    elif step.frame not in (*_ABOVE_SEA, *_ABOVE_HOME, *_ABOVE_TERRAIN):
        raise InputError(f"{path} has a waypoint in MAVLink frame {step.frame}. Give it a latitude and longitude.")
    if step.command in _LANDINGS:
        return [Waypoint(lat, lon, last.height_m), Waypoint(lat, lon, 0.0)]
    if step.frame in _ABOVE_SEA and altitude_m is not None and home_m is not None:
        return [Waypoint(lat, lon, altitude_m - home_m)]
    return [Waypoint(lat, lon, altitude_m if step.frame in _ABOVE_HOME else None)]
