"""Time each kind of recording through `geoloc replay`'s reader, at VGA and 4K, short and ten times as long.

    python -m benchmarks.readers [--frames 10]

Times are CPU time, summed over threads. The Localizer is left out.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.recordings import LEAD_S, LOG_WRITERS, Items, bag_messages, write_bag, write_video
from benchmarks.table import hardware
from geoloc_ros.flights.folder import append_samples, write_flight
from geoloc_ros.flights.logs import read_log
from geoloc_ros.flights.open import open_flight
from geoloc_ros.flights.options import FlightOptions
from geoloc_ros.flights.subtitles import read_subtitles
from geoloc_ros.flights.video import read_cues
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sensors.samples import GRAVITY, IMU_COLUMNS
from geoloc_ros.sim.world import paint

SIZES = {"VGA": (640, 480), "4K": (3840, 2160)}
LOG_SAMPLES = 6_000  # two minutes at 50 Hz


def panning(width: int, height: int, count: int) -> Items:
    """Windows that slide over one picture, so that a long flight takes no more memory than a short one."""
    ground = cv2.resize(paint("summer")[: height * 1200 // width], (width + count, height))
    return [
        (Frame(i / 30, ground[:, i : i + width], 100.0, 90.0, 5.0, 2.0), (47.0, 8 + i * 1e-6)) for i in range(count)
    ]


def recordings(folder: Path, camera: Camera, items: Items) -> Iterator[tuple[str, Path, FlightOptions]]:
    write_flight(folder / "flight", camera, items)
    yield "folder, JPEG", folder / "flight", FlightOptions()
    yield "photos", folder / "flight/frames", FlightOptions(fov_deg=70, height_m=100)
    yield "MCAP, JPEG", write_bag(folder / "a", bag_messages(camera, items, jpeg=True)), FlightOptions()
    if camera.width * camera.height * len(items) < 1e9:  # 3 GB
        for name, storage in (("MCAP", "mcap"), ("SQLite", "sqlite3"), ("ROS 1", "ros1")):
            yield f"{name}, raw", write_bag(folder / storage, bag_messages(camera, items), storage), FlightOptions()
    options = FlightOptions(fov_deg=70, log=LOG_WRITERS[".ulg"](folder / "a.ulg", items), time_offset_s=LEAD_S)
    yield "H.264, ULog", write_video(folder / "a.mp4", items, "superfast", 23), options


def cpu_s(work: Callable[..., object], *arguments: object) -> float:
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def read_all(path: Path, options: FlightOptions) -> None:
    assert all(frame.image is not None for _, frame in open_flight(path, options).frames())


def read_any_log(path: Path) -> object:
    return read_subtitles(path, read_cues(path), None) if path.suffix == ".srt" else read_log(path)


def hour_of_imu_s(folder: Path) -> float:
    """To open a hover with frames at 5 Hz and an IMU at 400 Hz, which is read and checked."""
    frame = Frame(0, np.zeros((8, 8), np.uint8), 100.0, 90.0, 0.0, 0.0)
    write_flight(
        folder, Camera.from_field_of_view(8, 8, 70), ((replace(frame, t_s=i / 5), None) for i in range(18_000))
    )
    readings = np.random.default_rng(0).normal((0, 0, 0, 0, 0, -GRAVITY), 0.1, (1_440_000, 6))
    append_samples(folder / "imu.csv", IMU_COLUMNS, np.column_stack([np.arange(len(readings)) / 400, readings]))
    return cpu_s(open_flight, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=10, help="the length of the short flight")
    parser.add_argument("--samples", type=int, default=LOG_SAMPLES, help="the length of the short log")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    counts, cells = (arguments.frames, 10 * arguments.frames), {}
    for size, (width, height) in SIZES.items():
        for count in counts:
            with tempfile.TemporaryDirectory() as scratch:
                camera, items = Camera.from_field_of_view(width, height, 70), panning(width, height, count)
                for name, path, options in recordings(Path(scratch), camera, items):
                    if name not in cells:
                        open_flight(path, options)  # its libraries load once
                    cells.setdefault(name, {})[size, count] = f"{cpu_s(read_all, path, options) / count * 1000:.1f}"
    columns = [(size, count) for size in SIZES for count in counts]
    print(hardware(), end="\n\n")
    print("| ms a frame |", " | ".join(f"{size}, {count} frames" for size, count in columns), "|\n" + "|---" * 5 + "|")
    for name, row in cells.items():
        print(f"| {name} |", " | ".join(row.get(column, "not run") for column in columns), "|")
    counts = (arguments.samples, 10 * arguments.samples)
    print("\n| Seconds to read a log |", " | ".join(f"{count:,} samples" for count in counts), "|\n" + "|---" * 3 + "|")
    frame = Frame(0, np.zeros((1, 1)), 100.0, 90.0, 5.0, 2.0)
    logs = [[(replace(frame, t_s=i / 50), (47.0, 8.0)) for i in range(count)] for count in counts]
    with tempfile.TemporaryDirectory() as scratch:
        for suffix, write in LOG_WRITERS.items():
            times = (cpu_s(read_any_log, write(Path(scratch) / f"a{suffix}", items)) for items in logs)
            print(f"| {suffix} |", " | ".join(f"{seconds:.2f}" for seconds in times), "|")
        print(f"\nA folder with an hour of imu.csv at 400 Hz opens in {hour_of_imu_s(Path(scratch) / 'hour'):.1f} s.")


if __name__ == "__main__":
    main()
