"""The autopilot's parameters that make it ignore or misread our fix. config/autopilot holds sets that pass."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from geoloc_ros.autopilot.encoder import SATELLITES, SENSOR_ID
from geoloc_ros.autopilot.sender import MAX_SIGMA_M
from geoloc_ros.autopilot.settings import Route

_SAME_MS = 20  # 0.3 m at 15 m/s
_FAILSAFE = "an honest error triggers the position failsafe"
_SWINGS = "its tilt and our velocity drive each other into growing swings"
_SIGMA_PER_HEIGHT = 0.025  # near the top of the 1 to 3% that the localiser states, and PX4's limit at 2,000 m
_ARDUPILOT_START_M = 10.0  # the error on which it starts to fuse, with EK3_CHECK_SCALE at its largest
_POSITION_ERROR_CHECK = 1 << 3  # in EK3_GPS_CHECK
_SECOND_GPS = "GPS2_TYPE GPS_TYPE2"


class Rule(NamedTuple):
    names: str  # as different releases call it, with spaces between
    passes: Callable[[float], bool]
    wanted: str
    otherwise: str
    only_with: str = ""  # parameters of which one must be set for the rule to apply


def _is(names: str, value: int, otherwise: str, only_with: str = "") -> Rule:
    return Rule(names, lambda found: found == value, str(value), otherwise, only_with)


def _at_least(names: str, value: float, otherwise: str) -> Rule:
    return Rule(names, lambda found: found >= value, f"{value:g} or more", otherwise)


def _delay(names: str, delay_ms: int) -> Rule:
    return Rule(names, lambda found: abs(found - delay_ms) <= _SAME_MS, str(delay_ms), "fixes get the wrong time")


def rules(route: Route, system_id: int, delay_s: float) -> list[Rule]:
    delay_ms = round(delay_s * 1000)
    gps_height = "our barometric altitude is taken for GPS's"
    if route == Route.GPS_INPUT:
        return [
            _is("GPS1_TYPE GPS_TYPE", 14, "GPS_INPUT is dropped"),
            _delay("GPS1_DELAY_MS GPS_DELAY_MS", delay_ms),
            Rule("GPS_AUTO_SWITCH", lambda mode: mode in (0, 4), "4", "the receiver wins or is blended", _SECOND_GPS),
            _is("GPS_PRIMARY", 0, "the receiver wins", _SECOND_GPS),
            _is("AHRS_EKF_TYPE", 3, "another estimator flies the aircraft"),
            _is("EK3_SRC1_POSXY", 3, "our position is not fused"),
            _is("EK3_SRC1_VELXY", 3, "our velocity is not fused"),
            Rule("EK3_SRC1_POSZ", lambda source: source != 3, "1", gps_height),
            Rule("EK3_SRC1_YAW", lambda source: source != 2, "1", "it waits for a heading that we do not send"),
            _at_least("EK3_VELNE_M_NSE", 2, _SWINGS),
            _at_least("EK3_CHECK_SCALE", 200, "it will not start on a fix whose error is over 5 m"),
        ]
    px4 = [
        _is("MAV_SYS_ID", system_id, "it differs from the bridge's system_id"),
        _at_least("EKF2_DELAY_MAX", delay_ms, "fixes arrive too late to be fused"),
        _at_least("COM_POS_FS_EPH", 10, _FAILSAFE),
    ]
    if route == Route.GLOBAL_POSITION_SENSOR:
        return [
            *px4,
            _is("EKF2_AGP0_ID", SENSOR_ID, "GLOBAL_POSITION_SENSOR is dropped"),
            _is("EKF2_AGP0_CTRL", 1, "our position is not fused, or our altitude is"),
            _delay("EKF2_AGP0_DELAY", delay_ms),
        ]
    return [
        *px4,
        _is("MAV_USEHILGPS", 1, "HIL_GPS is dropped"),
        _is("SYS_HAS_GPS", 1, "no GPS reaches the estimator"),
        _is("EKF2_GPS_CTRL", 5, f"our position or velocity is not fused, or {gps_height}"),
        Rule("EKF2_HGT_REF", lambda source: source != 1, "0", gps_height),
        _delay("EKF2_GPS_DELAY SENS_GPS0_DELAY SENS_GPS1_DELAY SENS_GNSS0_DELAY SENS_GNSS1_DELAY", delay_ms),
        _is("SENS_GPS_MASK", 0, "our fix is blended with the receiver's", "GPS_1_CONFIG"),
        _is("SENS_GPS_PRIME SENS_GNSS_PRIME", 1, "a receiver with a fix wins", "GPS_1_CONFIG"),
        # Our "no fix" has no satellites, the largest error and fix type 1. Any of those three checks discards it.
        Rule(
            "EKF2_GPS_CHECK GNSS_CHECK",
            lambda mask: bool(int(mask) & 0b10000000101),
            "its default",
            "'no fix' is fused",
        ),
        Rule("EKF2_REQ_NSATS GNSS_REQ_NSATS", lambda count: count <= SATELLITES, "6", "we report too few satellites"),
        _at_least("EKF2_REQ_EPH GNSS_REQ_EPH", MAX_SIGMA_M, "fixes with an honest error are discarded"),
        _at_least("EKF2_REQ_EPV GNSS_REQ_EPV", MAX_SIGMA_M, "fixes with an honest error are discarded"),
        _at_least("EKF2_REQ_SACC GNSS_REQ_SACC", 2.5, "the backup yaw estimator gets no velocity"),
        _at_least("EKF2_GPS_V_NOISE", 2, _SWINGS),
    ]


def height_rules(route: Route, above_ground_m: float) -> list[Rule]:
    """Those that let through the error of a fix from this height. Up to 400 m, what passes `rules` will do."""
    sigma_m = min(round(_SIGMA_PER_HEIGHT * above_ground_m, 0), MAX_SIGMA_M)
    if route == Route.GPS_INPUT:
        return [
            Rule(
                "EK3_GPS_CHECK",
                lambda mask: sigma_m <= _ARDUPILOT_START_M or not int(mask) & _POSITION_ERROR_CHECK,
                "23",
                "it will not take our fix again after a gap",
            )
        ]
    failsafe = _at_least("COM_POS_FS_EPH", sigma_m, _FAILSAFE)
    trust = _at_least("EKF2_NOAID_NOISE", sigma_m, "our fix is trusted more than its error allows")
    return [failsafe, trust] if route == Route.HIL_GPS else [failsafe]


def names(checked: list[Rule]) -> set[str]:
    """All that `complaints` reads."""
    return {name for rule in checked for name in f"{rule.names} {rule.only_with}".split()}


def complaints(checked: list[Rule], values: Mapping[str, float]) -> list[str]:
    """One sentence for each wrong value. A parameter that the firmware lacks is passed over."""
    return [
        f"{name} is {values[name]:g} and should be {rule.wanted}: {rule.otherwise}."
        for rule in checked
        if not rule.only_with or any(values.get(name) for name in rule.only_with.split())
        for name in rule.names.split()
        if name in values and not rule.passes(values[name])
    ]


def wrong_firmware(route: Route, listed: set[str]) -> str | None:
    """A sentence, if the names of the autopilot's parameters show that it cannot take this route."""
    ardupilot, px4 = "AHRS_EKF_TYPE" in listed, "MAV_USEHILGPS" in listed
    if ardupilot and route != Route.GPS_INPUT:
        return f"This is ArduPilot, which ignores {route.name}: set route to gps_input."
    if px4 and (route == Route.GPS_INPUT or (route == Route.GLOBAL_POSITION_SENSOR and "EKF2_AGP0_ID" not in listed)):
        return f"This PX4 ignores {route.name}: set route to hil_gps."
    return None
