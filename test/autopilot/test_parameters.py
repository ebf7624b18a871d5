import re

import pytest

from geoloc_ros.autopilot.bridge import Bridge
from geoloc_ros.autopilot.settings import BridgeSettings
from geoloc_ros.resources import resource

# As shipped, in PX4 1.16 and ArduPilot 4.6.
PX4 = {
    "MAV_SYS_ID": 1,
    "MAV_USEHILGPS": 0,
    "SYS_HAS_GPS": 1,
    "GPS_1_CONFIG": 201,
    "SENS_GPS_MASK": 7,
    "SENS_GPS_PRIME": 0,
    "EKF2_GPS_CTRL": 7,
    "EKF2_HGT_REF": 1,
    "EKF2_GPS_DELAY": 110.0,
    "EKF2_DELAY_MAX": 200.0,
    "EKF2_GPS_CHECK": 1023,
    "EKF2_REQ_NSATS": 6,
    "EKF2_REQ_EPH": 3.0,
    "EKF2_REQ_EPV": 5.0,
    "EKF2_REQ_SACC": 0.5,
    "EKF2_GPS_V_NOISE": 0.3,
    "COM_POS_FS_EPH": 5.0,
}
ARDUPILOT = {
    "AHRS_EKF_TYPE": 3,
    "GPS1_TYPE": 1,
    "GPS2_TYPE": 0,
    "GPS1_DELAY_MS": 0,
    "GPS_AUTO_SWITCH": 1,
    "EK3_CHECK_SCALE": 100,
}
FILES = {
    "px4": ("hil_gps", PX4),
    "px4-with-receiver": ("hil_gps", PX4),
    "px4-global-position-sensor": ("global_position_sensor", PX4 | {"EKF2_AGP0_ID": 0}),
    "ardupilot": ("gps_input", ARDUPILOT),
    "ardupilot-with-receiver": ("gps_input", ARDUPILOT),
}


def load(name):
    """As QGroundControl does: it passes over any line that is not five cells between tabs."""
    lines = resource("config", "autopilot", f"{name}.params").read_text().splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    assert all(len(row) == 5 and len(row[2]) <= 16 for row in rows)
    return {name: float(value) if kind == "9" else int(value) for _, _, name, value, kind in rows}


def complaint(values, **settings):
    bridge = Bridge(BridgeSettings(**settings), lambda: 0.0)
    bridge.hear_parameters(list(values), {name: values[name] for name in bridge.parameters_to_read(list(values))})
    return "".join(finding.text for finding in bridge.findings() if finding.name == "wrong_parameters")


def named(text):
    return set(re.findall(r"(\w+) is [\d.]+ and", text))


def test_every_file_is_tested():
    assert {path.stem for path in resource("config", "autopilot").iterdir()} == set(FILES)


@pytest.mark.parametrize("name", FILES)
def test_each_file_mends_a_new_autopilot(name):
    route, defaults = FILES[name]
    assert complaint(defaults, route=route)
    assert complaint(defaults | load(name), route=route) == ""


def test_each_wrong_parameter_is_named():
    right = {"MAV_SYS_ID", "SYS_HAS_GPS", "GPS_1_CONFIG", "EKF2_DELAY_MAX", "EKF2_GPS_CHECK", "EKF2_REQ_NSATS"}
    assert named(complaint(PX4)) == set(PX4) - right
    assert named(complaint(ARDUPILOT, route="gps_input")) == {"GPS1_TYPE", "GPS1_DELAY_MS", "EK3_CHECK_SCALE"}


def findings_aloft(values, route, height_m, solution):
    bridge = Bridge(BridgeSettings(route=route), lambda: 0.0)
    bridge.hear_parameters(list(values), {name: values[name] for name in bridge.parameters_to_read(list(values))})
    bridge.hear_own_tilt(True)
    bridge.hear_height(height_m)
    bridge.hear_solution(solution(0.0))
    bridge.tick()
    return [finding for finding in bridge.findings() if finding.name.endswith("_parameters")]


# What the first release's files set, or left at its default.
FIRST_RELEASE = {"COM_POS_FS_EPH": 10, "EKF2_NOAID_NOISE": 10, "EK3_GPS_CHECK": 31} | dict.fromkeys(
    ("EKF2_REQ_EPH", "EKF2_REQ_EPV", "GNSS_REQ_EPH", "GNSS_REQ_EPV"), 50
)
TIGHT = {
    "hil_gps": {"COM_POS_FS_EPH", "EKF2_NOAID_NOISE"},
    "global_position_sensor": {"COM_POS_FS_EPH"},
    "gps_input": {"EK3_GPS_CHECK"},
}


@pytest.mark.parametrize("name", FILES)
def test_each_file_serves_at_any_height_and_the_first_release_s_only_warn_above_400_m(name, solution):
    route, defaults = FILES[name]
    old = defaults | load(name) | FIRST_RELEASE
    assert findings_aloft(old | load(name), route, 5000, solution) == []
    assert findings_aloft(old, route, 400, solution) == []
    (finding,) = findings_aloft(old, route, 900, solution)
    assert (finding.name, finding.level, named(finding.text)) == ("tight_parameters", 1, TIGHT[route])


def test_the_bridge_s_own_settings_are_compared():
    assert named(complaint(PX4 | load("px4"), system_id=2)) == {"MAV_SYS_ID"}
    assert "EKF2_GPS_DELAY" in named(complaint(PX4 | load("px4"), delay_s=0.11))


def test_a_check_mask_that_would_let_no_fix_be_fused_is_named():
    assert named(complaint(PX4 | load("px4") | {"EKF2_GPS_CHECK": 0})) == {"EKF2_GPS_CHECK"}


def test_the_wrong_route_for_the_firmware_is_named():
    assert "set route to gps_input" in complaint(ARDUPILOT)
    assert "set route to hil_gps" in complaint(PX4, route="gps_input")
    assert "set route to hil_gps" in complaint(PX4, route="global_position_sensor")
