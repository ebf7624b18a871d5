import math
from datetime import datetime, timezone
from types import SimpleNamespace

import pytest
import wire
from hypothesis import given
from hypothesis import strategies as st

from geoloc_ros.autopilot.encoder import Encoder, fields
from geoloc_ros.autopilot.sender import NoFix, Solution
from geoloc_ros.autopilot.settings import Route


def through_mavros(frame):
    return wire.parse(wire.serialise(SimpleNamespace(**fields(frame))))


def sent(route, output, system_id=1):
    return through_mavros(Encoder(route, system_id, 0.2).encode(output))


def test_the_parser_s_checksum_gives_the_catalogue_s_check_value():
    assert wire.crc(b"123456789") == 0x6F91


def test_fractions_of_a_metre_reach_the_wire(solution):
    fix = solution(5, velocity_ned=(0.37, 0, 0), sigma_m=1.25)
    px4, ardupilot = sent(Route.HIL_GPS, fix), sent(Route.GPS_INPUT, fix)
    assert (px4.vn, px4.vel, px4.eph) == (37, 37, 125)
    assert (ardupilot.vn, ardupilot.horiz_accuracy) == pytest.approx((0.37, 1.25))


def test_hil_gps_carries_no_unix_time_for_px4_to_echo_and_mavros_to_abort_on(solution):
    for output in (solution(1.8e9), NoFix(1.8e9)):
        assert sent(Route.HIL_GPS, output).time_usec == 0


@pytest.mark.parametrize("route", Route)
def test_south_and_west_are_negative_ten_millionths_of_a_degree(route, solution):
    message = sent(route, solution(5, lat=-33.4489123, lon=-70.6692655), system_id=7)
    assert (message.name, message.lat, message.lon) == (route.name, -334489123, -706692655)
    assert (message.sysid, message.compid) == (7, 197)


def test_altitude_is_in_each_route_s_own_unit(solution):
    fix = solution(5, altitude_m=-412.25)
    assert [sent(route, fix).alt for route in Route] == [-412250, -412.25, -412.25]
    assert math.isnan(sent(Route.GLOBAL_POSITION_SENSOR, fix).alt_ellipsoid)


@pytest.mark.parametrize(
    ("velocity", "expected"),
    [
        ((5, 0, 0), (500, 0, 0, 0)),
        ((0, 5, 0), (0, 500, 0, 9000)),
        ((0, -5, -2), (0, -500, -200, 27000)),
        ((5, -1e-6, 0), (500, 0, 0, 0)),
    ],
)
def test_velocity_is_north_east_down_and_course_is_in_centidegrees(velocity, expected, solution):
    message = sent(Route.HIL_GPS, solution(5, velocity_ned=velocity))
    assert (message.vn, message.ve, message.vd, message.cog) == expected


def test_a_fix_passes_both_autopilots_checks(solution):
    px4, ardupilot = sent(Route.HIL_GPS, solution(5)), sent(Route.GPS_INPUT, solution(5))
    for message in (px4, ardupilot):
        assert (message.fix_type, message.yaw) == (3, 0)
        assert message.satellites >= 6
    assert (ardupilot.ignore_flags, ardupilot.gps_id) == (0, 0)
    assert ardupilot.hdop <= 2.5
    assert 0 < ardupilot.speed_accuracy <= 1


def test_no_fix_survives_the_trimming_of_trailing_zeros():
    frame = Encoder(Route.HIL_GPS, 1, 0.2).encode(NoFix(5))
    assert frame[1] == 35
    message = through_mavros(frame)
    assert (message.fix_type, message.satellites, message.eph, message.epv) == (1, 0, 65535, 65535)
    assert sent(Route.GPS_INPUT, NoFix(5)).fix_type == 1


def test_global_position_sensor_is_silent_when_lost_and_otherwise_states_its_age(solution):
    assert Encoder(Route.GLOBAL_POSITION_SENSOR, 1, 0.2).encode(NoFix(5)) is None
    message = sent(Route.GLOBAL_POSITION_SENSOR, solution(5), system_id=3)
    assert (message.time_usec, message.processing_time) == (5_200_000, 200_000)
    assert (message.id, message.source, message.target_system, message.eph) == (1, 2, 3, 3.0)


def test_gps_time_counts_weeks_from_1980_and_never_is_week_zero(solution):
    rollover = datetime(2019, 4, 6, 23, 59, 42, tzinfo=timezone.utc).timestamp()  # week 2048 began then
    message = sent(Route.GPS_INPUT, solution(rollover + 1.5))
    assert (message.time_week, message.time_week_ms) == (2048, 1500)
    assert sent(Route.GPS_INPUT, solution(-0.1)).time_week > 2048


def test_the_sequence_number_wraps(solution):
    encoder = Encoder(Route.HIL_GPS, 1, 0.2)
    assert [wire.parse(encoder.encode(solution(5))).seq for _ in range(258)][-3:] == [255, 0, 1]


_WILD = st.floats(-1e5, 1e5)


@given(
    st.sampled_from(Route),
    st.floats(-90, 90),
    st.floats(-180, 180),
    _WILD,
    st.tuples(_WILD, _WILD, _WILD),
    st.floats(0.01, 1e5),
)
def test_wild_values_saturate_and_still_parse(route, lat, lon, altitude_m, velocity, sigma_m):
    message = sent(route, Solution(5, lat, lon, altitude_m, velocity, sigma_m, sigma_m, 1))
    assert (message.lat / 1e7, message.lon / 1e7) == pytest.approx((lat, lon), abs=1e-7)
    if route == Route.HIL_GPS:
        assert message.vn * velocity[0] >= 0
        assert message.eph >= min(sigma_m * 100 - 1, 65534)
