import pytest

from geoloc_ros.navigation.calibration import Calibration, read_calibration
from geoloc_ros.onboard.learned import Keeper, save_learned

FIRST, SECOND = Calibration(version=1, delay_s=0.1), Calibration(version=1, readout_s=0.03)


def test_what_is_saved_is_a_calibration_and_replaces_the_last_run_s(tmp_path):
    paths = {save_learned(each, tmp_path / "new", None) for each in (FIRST, SECOND)}
    assert paths == set((tmp_path / "new").iterdir()) == {tmp_path / "new/learned-calibration.yaml"}
    assert read_calibration(paths.pop()) == SECOND


@pytest.mark.parametrize("linked", [False, True])
def test_the_calibration_in_use_is_kept_by_whatever_name_it_was_given(tmp_path, linked):
    given = kept = save_learned(FIRST, tmp_path, None)
    if linked:
        (given := tmp_path / "aircraft.yaml").symlink_to(kept)
    assert {save_learned(SECOND, tmp_path, given).name for _ in range(2)} == {"learned-calibration-2.yaml"}
    assert read_calibration(given) == FIRST


USERS = {
    "edited": lambda path: path.write_text(save_learned(FIRST, path.parent, None).read_text().replace("0.1", "0.2")),
    "from geoloc calibrate": FIRST.write,
    "empty": lambda path: path.touch(),
    "a folder": lambda path: path.mkdir(),
    "a link to one of ours": lambda path: path.symlink_to(save_learned(FIRST, path.parent / "other", None)),
}


@pytest.mark.parametrize("kind", USERS)
def test_a_user_s_file_of_the_same_name_is_left_alone(tmp_path, kind):
    USERS[kind](path := tmp_path / "learned-calibration.yaml")
    before = path.lstat()
    assert read_calibration(save_learned(SECOND, tmp_path, None)) == SECOND
    assert (path.lstat().st_ino, path.lstat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_nothing_is_written_until_something_is_learned(tmp_path):
    (keeper := Keeper(tmp_path / "new", None)).keep(None)
    keeper.close(None)
    assert (keeper.path, list(tmp_path.iterdir())) == (None, [])


def test_the_last_calibration_is_saved_on_closing_and_a_failure_is_kept_until_then(tmp_path):
    (tmp_path / "disk").touch()
    (keeper := Keeper(tmp_path / "disk/new", None)).close(FIRST)
    assert isinstance(keeper.error, OSError)
    (tmp_path / "disk").unlink()
    keeper.close(SECOND)
    assert (keeper.error, read_calibration(keeper.path)) == (None, SECOND)
