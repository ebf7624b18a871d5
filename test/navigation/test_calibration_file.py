import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoloc_ros.errors import InputError
from geoloc_ros.navigation.calibration import Calibration, read_calibration

VERSION_1 = """\
version: 1
mount_yaw_deg: 90.0
mount_pitch_deg: 8.7
mount_roll_deg: -0.4
mount_error_deg: 0.35
focal_scale: null
delay_s: 0.12
map_id: 0123456789abcdef
map_north_m: 4.6
map_east_m: 2.1
map_error_m: 1.9
"""


def test_a_version_1_file_opens_whole(tmp_path):
    (tmp_path / "c.yaml").write_text(VERSION_1)
    read = read_calibration(tmp_path / "c.yaml")
    assert (read.mount_pitch_deg, read.delay_s, read.map_offset_m) == (8.7, 0.12, (4.6, 2.1))
    read.write(tmp_path / "again.yaml")
    assert (tmp_path / "again.yaml").read_text() == VERSION_1


@given(st.text("0123456789e", min_size=16, max_size=16))
def test_a_map_id_that_looks_like_a_number_stays_the_same_text(tmp_path_factory, map_id):
    path = tmp_path_factory.getbasetemp() / "id.yaml"
    Calibration(version=1, map_id=map_id).write(path)
    assert read_calibration(path).map_id == map_id


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("version: 2", "version"),
        ("version: 1\nmount_pich_deg: 3", "mount_pich_deg"),
        ("version: 1\ndelay_s: .nan", "delay_s"),
        ("!!python/object/apply:os.getpid []", "not YAML"),
        ("#" * 100_000, "too large"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "c.yaml").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_calibration(tmp_path / "c.yaml")


@given(st.integers(0, len(VERSION_1)), st.binary(max_size=12))
def test_any_damage_gives_a_calibration_or_words(tmp_path_factory, at, junk):
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_bytes(VERSION_1.encode()[:at] + junk + VERSION_1.encode()[at:])
    try:
        assert read_calibration(path).version == 1
    except InputError as error:
        assert "is not a calibration" in str(error)
