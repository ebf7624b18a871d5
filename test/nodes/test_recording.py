import threading
from dataclasses import replace

import numpy as np
import pytest

from geoloc_ros.errors import InputError
from geoloc_ros.flights.folder import append_samples, write_flight
from geoloc_ros.flights.open import open_flight
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.nodes.playlist import playlist, with_imu
from geoloc_ros.nodes.recording import Recorder
from geoloc_ros.sensors.samples import IMU_COLUMNS

CAMERA = Camera.from_field_of_view(64, 48, 70)


def frame(t_s, yaw_deg=10.0, **changes):
    return Frame(t_s, np.full((48, 64, 3), 100, np.uint8), 100.0, yaw_deg, 1.0, 2.0, **changes)


def test_a_recording_is_a_flight_whose_truth_is_interpolated_to_each_stamp(tmp_path):
    recorder = Recorder(tmp_path / "flights")
    for tick in range(31):
        if tick % 10 == 0:
            recorder.hear_receiver(tick / 10, (47 + tick * 1e-5, 8.0))
        recorder.add(CAMERA, frame(tick / 10, landed=tick < 10))
    recorder.close()
    flight = open_flight(recorder.folder)
    assert [record.t_s for record in flight.records] == pytest.approx(np.arange(1, 3.1, 0.2))
    assert [flight.truth[record.name][0] for record in flight.records] == pytest.approx(
        47 + np.arange(10, 31, 2) * 1e-5, abs=1e-9
    )


def test_a_recording_that_cannot_be_written_says_so(tmp_path):
    (tmp_path / "flights").write_text("in the way")
    recorder = Recorder(tmp_path / "flights")
    recorder.add(CAMERA, frame(0))
    recorder.close()
    assert "flights" in recorder.problem


def played(folder, frames):
    write_flight(folder, CAMERA, [(each, None) for each in frames])
    return list(playlist(open_flight(folder)))


def test_a_video_is_played_as_it_is_after_a_moment_on_the_ground(tmp_path):
    frames = played(tmp_path, [frame(0), frame(0.1), frame(30)])
    assert [each.t_s for each in frames if each.image is not None] == [0, 0.1, 30]
    assert all(each.landed and each.height_m == 0 and each.t_s < 0 for each in frames[:-3])


def test_each_still_is_held_with_fresh_noise_at_its_own_time(tmp_path):
    frames = [each for each in played(tmp_path, [frame(0), frame(20)]) if each.image is not None]
    assert [each.t_s for each in frames] == pytest.approx(
        [start + tick / 10 for start in (0, 20) for tick in range(30)]
    )
    assert len({each.image.tobytes() for each in frames[:30]}) == 30
    assert frames[5].image.mean() == pytest.approx(100, abs=0.5)


def test_a_flight_with_no_heading_is_refused(tmp_path):
    with pytest.raises(InputError, match="geoloc replay"):
        played(tmp_path, [frame(0, yaw_deg=None)])


def at_rest(t_s):
    return t_s, 0.001, 0, 0, 0.17, -0.34, -9.8


def test_a_recording_holds_every_sample_from_shortly_before_take_off(tmp_path):
    recorder = Recorder(tmp_path)
    for tick in range(3301):
        recorder.hear_imu(at_rest(tick / 100))
        if tick % 50 == 0:
            recorder.hear_receiver(tick / 100, (47.0, 8.0), 0.8)
            recorder.add(CAMERA, frame(tick / 100, landed=tick < 3000, airspeed_m_s=12.5))
    recorder.close()
    flight = open_flight(recorder.folder)
    assert flight.imu == pytest.approx(np.array([at_rest(tick / 100) for tick in range(2000, 3301)]))
    assert flight.gps[-1, :4].tolist() == [33, 47, 8, 0.8]
    assert ({record.airspeed_m_s for record in flight.records}, flight.notes) == ({12.5}, [])


def test_stamps_that_step_back_are_dropped_and_a_new_clock_begins_a_new_folder(tmp_path):
    recorder = Recorder(tmp_path)
    for tick in [*range(5000, 5101), *range(5095, 5201), *range(101)]:
        recorder.hear_imu(at_rest(tick / 100))
        if tick % 50 == 0:
            recorder.add(CAMERA, frame(tick / 100))
    recorder.close()
    flights = sorted(map(open_flight, tmp_path.iterdir()), key=lambda flight: flight.records[0].t_s)
    assert [(len(flight.records), len(flight.imu), flight.notes) for flight in flights] == [(3, 101, []), (5, 201, [])]


def test_a_frame_that_breaks_the_writer_is_reported_and_does_not_hang_it(tmp_path):
    recorder = Recorder(tmp_path)
    for tick in range(100):
        recorder.add(CAMERA, replace(frame(tick), image="not an image"))
    (closing := threading.Thread(target=recorder.close, daemon=True)).start()
    closing.join(20)
    assert not closing.is_alive()
    assert recorder.problem.startswith("Recording failed: ")
    assert len(list(tmp_path.iterdir())) == 1


def test_the_player_gives_each_sample_once_and_before_the_frame_that_follows_it(tmp_path):
    played(tmp_path, [frame(10), frame(10.1), frame(10.2)])
    append_samples(tmp_path / "imu.csv", IMU_COLUMNS, np.array([at_rest(0.005 + tick / 100) for tick in range(1100)]))
    flight = open_flight(tmp_path)
    ticks = list(with_imu(flight, playlist(flight)))
    assert np.vstack([samples for samples, *_ in ticks])[:, 0] == pytest.approx(np.arange(9.505, 10.2, 0.01))
    assert all(0 <= each.t_s - t_s < 0.1 for samples, _, each in ticks for t_s in samples[:, 0])


def test_the_player_ticks_between_frames_for_as_long_as_the_imu_runs(tmp_path):
    played(tmp_path, [frame(10), frame(10.2), frame(12)])
    append_samples(tmp_path / "imu.csv", IMU_COLUMNS, np.array([at_rest(0.005 + tick / 100) for tick in range(1050)]))
    flight = open_flight(tmp_path)
    between_s = [t_s for _, t_s, each in with_imu(flight, playlist(flight)) if each is None]
    assert between_s == pytest.approx([10.1, 10.3, 10.4, 10.5])
