import struct
from contextlib import suppress

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.recordings import LEAD_S, LOG_WRITERS, write_srt, write_ulog, write_video
from geoloc_ros.errors import InputError
from geoloc_ros.flights.cameras import write_camera
from geoloc_ros.flights.logs import read_log
from geoloc_ros.flights.open import open_flight
from geoloc_ros.flights.options import FlightOptions
from geoloc_ros.flights.subtitles import read_subtitles
from geoloc_ros.flights.video import read_cues


@pytest.fixture(scope="module")
def video(tmp_path_factory, items):
    return write_video(tmp_path_factory.mktemp("video") / "12:30.mp4", items)


@pytest.mark.parametrize("suffix", LOG_WRITERS)
def test_a_video_and_its_log_give_the_flight(tmp_path, video, items, assert_holds, suffix):
    log = LOG_WRITERS[suffix](tmp_path / f"log{suffix}", items)
    flight = open_flight(video, FlightOptions(log=log, fov_deg=90, time_offset_s=None if suffix == ".srt" else LEAD_S))
    assert_holds(flight)
    assert (flight.notes, flight.gimbal) == ([], suffix == ".srt")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi"])
def test_a_cut_video_gives_the_frames_it_holds_and_says_where_it_ends(tmp_path, items, assert_holds, suffix):
    video = write_video(
        tmp_path / f"a{suffix}", items, crf=4, **({"movflags": "faststart"} if suffix == ".mp4" else {})
    )
    write_srt(tmp_path / "a.SRT", items)
    assert_holds(flight := open_flight(video, FlightOptions(fov_deg=90)))
    assert not flight.notes
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 3 // 4])
    flight = open_flight(video, FlightOptions(fov_deg=90))
    assert 15 <= len(flight.records) < 40
    assert sum(frame.image is None for _, frame in flight.frames()) <= 1
    assert f"a{suffix} is cut short. Its {len(flight.records)} frames end" in flight.notes[0]


def test_a_video_cut_before_its_index_says_so(tmp_path, video):
    (tmp_path / "a.mp4").write_bytes(video.read_bytes()[:3000])
    with pytest.raises(InputError, match="ends at 3,000 bytes, before the index"):
        open_flight(tmp_path / "a.mp4")


def test_a_playlist_is_not_followed(tmp_path, video):
    (tmp_path / "real.mp4").write_bytes(video.read_bytes())
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    with pytest.raises(InputError, match="is not a flight"):
        open_flight(tmp_path / "a.mp4", FlightOptions(fov_deg=90, height_m=100))


def test_subtitles_inside_the_video_serve_and_give_the_lens(tmp_path, video, items, assert_holds):
    with (
        av.open(str(tmp_path / "a.mkv"), "w") as out,
        av.open(str(video)) as pictures,
        av.open(str(write_srt(tmp_path / "b.srt", items))) as cues,
    ):
        streams = [out.add_stream_from_template(source.streams[0]) for source in (pictures, cues)]
        for source, stream in zip((pictures, cues), streams, strict=True):
            for packet in filter(lambda packet: packet.size, source.demux()):
                packet.stream = stream
                out.mux(packet)
    assert_holds(flight := open_flight(tmp_path / "a.mkv"))
    assert flight.camera.fx == pytest.approx(24 / 36 * 96)


def test_what_a_video_lacks_is_asked_for(tmp_path, video, items, camera):
    log = write_ulog(tmp_path / "a.ulg", items)
    write_camera(tmp_path / "c.yaml", camera.from_field_of_view(640, 480, 70))
    for options, message in [
        ({}, "no log beside it"),
        ({"log": log}, "first frame with --time-offset-s"),
        ({"log": log, "time_offset_s": 20}, "--fov-deg"),
        ({"log": log, "time_offset_s": 20, "camera": tmp_path / "c.yaml"}, "are 96×64"),
        (
            {"log": log, "time_offset_s": 500, "fov_deg": 70},
            r"run from 500.0 to 503.9 s, but the heights from 0.0 to 23.9",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            open_flight(video, FlightOptions(**options))
    assert {r.height_m for r in open_flight(video, FlightOptions(fov_deg=70, height_m=80)).records} == {80}


def test_a_log_that_ends_early_leaves_the_later_frames_unknown(tmp_path, video, items):
    log = write_ulog(tmp_path / "a.ulg", items[:10])
    flight = open_flight(video, FlightOptions(log=log, time_offset_s=LEAD_S, fov_deg=70))
    assert (flight.records[-1].height_m, flight.records[-1].yaw_deg) == (None, None)
    assert "No attitude is recorded at 30 of the frames." in flight.notes
    assert "end at 0.9 s" in flight.notes[-1]


def test_a_tlog_is_read_on_past_damage(tmp_path, items):
    log = LOG_WRITERS[".tlog"](tmp_path / "a.tlog", items)
    whole = log.read_bytes()
    log.write_bytes(whole[:2000] + b"\x55" * 77 + whole[2010:])
    assert len(read_log(log).attitudes) >= 42


def test_a_real_ulog_is_read(data):
    sensors = read_log(data / "files/ulog/sample_log_small.ulg")
    assert sensors.truth(3) == pytest.approx((63.41706, 10.40821), abs=3e-5)  # Trondheim
    assert sensors.attitude(0.02)[0] == pytest.approx(13.9, abs=0.1)  # twice the arcsine of the quaternion's z
    assert sensors.landed(0.1)
    assert sensors.barometer.values[0] == pytest.approx(86.15, abs=0.01)


# Where each aircraft flew, and its first height. The two ambiguous ones are in Spain and in Argentina.
REAL = {
    "MAVIC3_first100.srt": (3.41531, -3.3744, -2.4),
    "air2s.srt": (41.424724, 2.234156, None),
    "air3_first100.srt": (32.102624, 35.209724, 19.6),
    "matrice_300.srt": (36.6146, -6.112, 0.3),
    "mavic_mini.SRT": (48.0771, -121.7458, 200.7),
    "mavic_pro.SRT": (-20.2533, 149.0251, 1.9),
    "p4_rtk.SRT": (-34.237922, -58.851745, 85.8),
}


@pytest.mark.parametrize("name", REAL)
def test_real_subtitles_give_the_right_place_or_name_the_ambiguity(data, name):
    path, (lat, lon, height_m) = data / "files/srt" / name, REAL[name]
    cues = read_cues(path)
    sensors, _ = read_subtitles(path, cues, near=(lat + 0.01, lon))
    assert (*sensors.truth(cues[0][0]), sensors.height(cues[0][0])) == pytest.approx((lat, lon, height_m))
    assert len(sensors.heights or sensors.barometer) == len(sensors.places) == len(cues)
    sensors, _ = read_subtitles(path, cues, near=(70, 100))
    if name in ("matrice_300.srt", "p4_rtk.SRT"):
        assert not sensors.places
        assert "ambiguous which" in sensors.notes[0]
    else:
        assert sensors.truth(cues[0][0]) == pytest.approx((lat, lon))


OLD_CUE = "GPS (8.5456, 47.3977, 15), D 698.70m, H 185.80m, H.S 0.00m/s, G.PRY (-60.0°, 0.0°, 110.4°)"


@pytest.mark.parametrize(
    ("near", "place"), [((47.4, 8.5), (47.3977, 8.5456)), ((8.5, 47.4), (8.5456, 47.3977)), (None, None)]
)
def test_the_map_tells_latitude_from_longitude(tmp_path, near, place):
    sensors, _ = read_subtitles(tmp_path, [(0, OLD_CUE)], near)
    assert sensors.truth(0) == (place and pytest.approx(place))
    assert (sensors.height(0), *sensors.attitude(0)) == pytest.approx((185.8, 110.4, 30, 0), abs=1e-6)


@given(st.integers(0, len(OLD_CUE)))
def test_a_cue_cut_short_never_gives_a_wrong_number(tmp_path_factory, length):
    with suppress(InputError):
        sensors, _ = read_subtitles(tmp_path_factory.getbasetemp(), [(0, OLD_CUE[:length])], (47.4, 8.5))
        assert sensors.height(0) in (None, 185.8)
        assert sensors.attitude(0)[0] in (None, pytest.approx(110.4))


@pytest.fixture(scope="module", params=LOG_WRITERS)
def small_log(request, tmp_path_factory, items):
    path = LOG_WRITERS[request.param](tmp_path_factory.mktemp("logs") / f"a{request.param}", items[:5])
    return path, path.read_bytes()


@settings(max_examples=25)
@given(st.floats(0, 1), st.floats(0, 1), st.binary(max_size=8) | st.just(struct.pack("<f", float("nan"))))
def test_any_damage_to_a_log_gives_frames_or_a_message(video, small_log, kept, at, noise):
    path, whole = small_log
    at = int(at * len(whole))
    path.write_bytes((whole[:at] + noise + whole[at + len(noise) :])[: int(2 * kept * len(whole))])
    options = FlightOptions(log=path, fov_deg=70, time_offset_s=0 if path.suffix == ".srt" else LEAD_S)
    with suppress(InputError):
        assert len(open_flight(video, options).records) == 40
