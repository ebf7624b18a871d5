import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from geoloc_ros.errors import InputError
from geoloc_ros.sensors.ground import Ground

PAD, ELSEWHERE = (47.0, 8.0), (47.001, 8.0)


class Field:
    def __init__(self, file):
        self.file, self.t = file, 0.0

    def boot(self, start=None):
        self.ground = Ground(self.file, start, lambda: self.t, wall=lambda: 1.8e9 + self.t)
        return self

    def stay(self, seconds, altitude_m, landed):
        for _ in range(round(seconds * 10)):
            self.t += 0.1
            self.ground.hear_landed(landed)
            height_m = self.ground.height_m("altitude", altitude_m)
            self.ground.keep()
        return height_m


@pytest.fixture
def field(tmp_path):
    return Field(tmp_path / "state" / "localizer.json")


def test_the_zero_outvotes_the_wash_of_take_off(field):
    field.boot().stay(8, 430, landed=True)
    assert field.stay(2, 427, landed=True) == 0
    assert field.stay(1, 530, landed=False) == 100


def test_the_zero_is_never_taken_in_the_air(field):
    assert field.boot().stay(5, 530, landed=False) is None


def test_a_landed_state_that_has_gone_stale_is_not_believed(field):
    field.boot(PAD).stay(1, 430, landed=True)
    field.t += 2
    assert (field.ground.height_m("altitude", 436), field.ground.start) == (6, None)
    field.stay(1, 430, landed=True)
    assert field.ground.start is None  # it has flown, so it may have landed anywhere


def test_a_restart_in_the_air_keeps_the_zero_and_not_the_start(field):
    field.boot(PAD).stay(1, 430, landed=True)
    assert field.ground.start == PAD
    field.stay(1000, 530, landed=False)
    assert field.boot(PAD).stay(1, 520, landed=False) == 90
    assert field.ground.start is None


def test_the_pad_is_not_the_start_after_a_landing_elsewhere(field):
    field.boot(PAD).stay(1, 430, landed=True)
    field.stay(1, 530, landed=False)
    field.stay(1, 445, landed=True)
    assert field.ground.start is None
    field.boot(PAD).stay(1, 445, landed=True)
    assert field.ground.start is None
    field.boot(ELSEWHERE).stay(1, 445, landed=True)
    assert field.ground.start == ELSEWHERE
    assert field.stay(1, 455, landed=False) == 10


def test_another_day_s_state_is_forgotten(field):
    field.boot(PAD).stay(1, 430, landed=True)
    field.stay(1, 530, landed=False)
    field.t += 3600
    assert field.boot(PAD).ground.zero_m("altitude") is None
    field.stay(1, 400, landed=True)
    assert field.ground.start == PAD


def test_the_start_can_be_set_only_on_the_ground_and_outlives_a_restart_there(field):
    field.boot().stay(1, 430, landed=True)
    field.ground.set_start(PAD)
    field.boot().stay(1, 430, landed=True)
    assert field.ground.start == PAD
    field.stay(1, 530, landed=False)
    with pytest.raises(InputError, match="on the ground"):
        field.ground.set_start(PAD)


def test_the_last_good_gps_position_is_the_start(field):
    field.boot().stay(1, 430, landed=True)
    field.ground.hear_receiver(ELSEWHERE, 1.0, placed=False)
    field.ground.hear_receiver(PAD, 1.0, placed=True)  # carried to the pad
    field.ground.hear_receiver((47.00001, 8.0), 1.0, placed=True)  # a metre of wander
    field.ground.hear_receiver(ELSEWHERE, 20.0, placed=True)  # jammed
    assert field.ground.start == PAD


def test_a_receiver_overrules_neither_a_given_start_nor_a_touchdown(field):
    field.boot(PAD).stay(1, 430, landed=True)
    field.ground.hear_receiver(ELSEWHERE, 1.0, placed=False)
    assert field.ground.start == PAD
    field.stay(1, 530, landed=False)
    field.stay(1, 430, landed=True)
    field.ground.hear_receiver(ELSEWHERE, 1.0, placed=True)
    assert field.ground.start is None


def test_a_file_that_cannot_be_written_costs_only_the_memory(field):
    field.file.parent.write_text("in the way")
    field.boot().stay(1, 430, landed=True)
    assert field.stay(1, 530, landed=False) == 100
    assert field.ground.save_error


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.integers(0, 60), st.binary(max_size=4))
def test_a_state_file_cut_short_gives_no_zero(field, length, junk):
    field.boot().stay(3, 430, landed=True)
    field.file.write_bytes(field.file.read_bytes()[:length] + junk)
    assert field.boot().ground.zero_m("altitude") is None


def test_a_flag_that_says_landed_in_the_air_does_not_zero_the_barometer(field):
    field.boot(PAD).stay(3, 430, landed=True)
    field.stay(5, 530, landed=False)
    for _ in range(30):
        field.ground.hear_away(True)
        assert field.stay(0.5, 530, landed=True) == 100
    assert field.ground.says_landed and not field.ground.landed
    assert field.stay(1, 520, landed=False) == 90


def test_a_true_landing_is_believed_as_soon_as_the_other_sensors_agree(field):
    field.boot().stay(3, 430, landed=True)
    field.stay(5, 530, landed=False)
    field.ground.hear_away(True)
    assert field.stay(0.5, 445, landed=True) == 15
    field.ground.hear_away(False)
    assert field.stay(1, 445, landed=True) == 0
    assert field.stay(1, 455, landed=False) == 10


def test_sensors_that_have_fallen_silent_do_not_overrule_the_flag_for_ever(field):
    field.boot().ground.hear_away(True)
    assert field.stay(3, 430, landed=True) == 0
    assert field.ground.landed


def test_the_barometer_alone_overrules_a_flag_that_sticks_through_take_off(field):
    field.boot(PAD).stay(10, 430, landed=True)
    for index in range(1, 41):
        height_m = field.stay(0.1, 430 + 0.3 * index, landed=True)
        if not field.ground.landed:
            break
    assert 5 < height_m < 9
    assert field.ground.zero_m("altitude") == 430
    assert (field.ground.start, field.ground.takeoffs) == (None, 1)


def test_a_barometer_s_spike_on_the_pad_is_no_take_off(field):
    field.boot(PAD).stay(10, 430, landed=True)
    assert field.stay(0.3, 480, landed=True) == 0
    field.stay(1, 430, landed=True)
    assert (field.ground.start, field.ground.takeoffs) == (PAD, 0)


@pytest.mark.parametrize("given", [None, PAD])
def test_an_aircraft_that_is_carried_loses_its_start_and_only_a_receiver_s_is_renewed(field, given):
    field.boot(given).stay(1, 430, landed=True)
    field.ground.hear_receiver(PAD, 1.0, placed=False)
    field.ground.hear_away(True)
    field.stay(1, 430, landed=True)
    field.ground.hear_away(False)
    assert field.ground.landed and field.ground.start is None
    field.ground.hear_receiver(ELSEWHERE, 1.0, placed=True)
    assert field.ground.start == (None if given else ELSEWHERE)
