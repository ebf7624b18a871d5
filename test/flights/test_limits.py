"""Input past a limit, in a process with too little memory and CPU time to read it."""

import struct
import subprocess
import sys
import zlib

import pytest

from benchmarks.recordings import write_video
from geoloc_ros.flights.folder import write_flight

# The caps count from when the libraries are loaded.
CAPPED = """
import resource, time
import geoloc_ros.flights.bag, geoloc_ros.flights.logs, geoloc_ros.flights.video, geoloc_ros.maps.build
from geoloc_ros.cli.main import main
loaded = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (loaded + 500_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 10,) * 2)
main()
"""


def hollow(path, start=b""):
    """20 GB that take no disk."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate(20 * 10**9)
    return path


def png(path, side_px):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">II5B", side_px, side_px, 8, 2, 0, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, b"IDAT" + zlib.compress(b"\0"), b"IEND"))))
    return path


@pytest.fixture
def cases(tmp_path, area, camera, items):
    (tmp_path / "a.vrt").write_text(
        '<VRTDataset rasterXSize="190000" rasterYSize="190000"><SRS>EPSG:32632</SRS>'
        '<GeoTransform>450000,0.5,0,5250000,0,-0.5</GeoTransform><VRTRasterBand dataType="Byte"/></VRTDataset>'
    )
    replay, video = ["replay", "--map", area.path, "-o", "out"], write_video(tmp_path / "v.mp4", items[:2])
    write_flight(tmp_path / "flight", camera, items[:2])
    return {
        "imagery": ["map", "build", "a.vrt", "-o", "out"],
        "plan": ["map", "check", area.path, "--plan", hollow(tmp_path / "a.plan")],
        "table": [*replay, hollow(tmp_path / "frames.csv")],
        "imu": [*replay, hollow(tmp_path / "flight/imu.csv").parent],
        "photo": [*replay, png(tmp_path / "a.png", 40_000)],
        "subtitles": [*replay, video, "--log", hollow(tmp_path / "a.srt")],
        "log": [*replay, video, "--log", hollow(tmp_path / "a.ulg"), "--time-offset-s", 0],
        "camera": [*replay, video, "--height-m", 100, "--camera", hollow(tmp_path / "a.yaml")],
        "bag": [*replay, hollow(tmp_path / "a.mcap", b"\x89MCAP0\r\n\x06" + struct.pack("<Q", 10**10))],
    }


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("imagery", "limit is 8 billion"),
        ("plan", "limit of 50 MB"),
        ("table", "limit of 100 MB"),
        ("imu", "limit of 2,000 MB"),
        ("photo", "110 megapixels"),
        ("subtitles", "limit of 200 MB"),
        ("log", "limit of 2 GB"),
        ("camera", "a.yaml"),
        ("bag", "damaged"),
    ],
)
def test_input_past_a_limit_gets_one_line_without_being_read(tmp_path, cases, name, message):
    command = [sys.executable, "-c", CAPPED, *map(str, cases[name])]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert message in done.stderr
    assert not (tmp_path / "out").exists()
