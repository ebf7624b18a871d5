"""A video and its log as a flight."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
from av.video.reformatter import VideoReformatter

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.flights.cameras import camera_from_35mm, given_camera, no_camera, wrong_size
from geoloc_ros.flights.flight import Flight, check_length
from geoloc_ros.flights.images import check_size
from geoloc_ros.flights.options import FlightOptions
from geoloc_ros.flights.sensors import Sensors
from geoloc_ros.flights.subtitles import Cue, read_subtitles
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LatLon

# FFmpeg would otherwise follow a playlist to other files, or to the network.
_ONLY_THIS_FILE = {"format_whitelist": "mov,matroska,avi,mpegts,srt", "protocol_whitelist": "file"}
_MAX_SUBTITLE_BYTES = 200_000_000  # DJI writes 400 bytes a frame
_MISSING_S = 0.5  # a header's duration may include a longer sound track


def open_video(path: Path, log: Path | None, options: FlightOptions, near: LatLon | None) -> Flight:
    """With no `log`, subtitles inside the video serve."""
    with _open(path) as container:
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise InputError(f"{path} holds no video that can be decoded. Convert it to H.264.")
        stream = container.streams.video[0]
        size, tick_s = (stream.width, stream.height), float(stream.time_base)
        check_size(path, *size)
        check_length(path, stream.frames)
        ticks, cues, cut = _index(path, container)
    if not ticks or not all(size):
        raise InputError(f"{path} is cut short before its first frame. Copy it from the card again.")
    offset_s, equivalent_mm = options.time_offset_s or 0.0, None
    if log and not log.is_file():
        raise InputError(f"There is no log at {log}. Check --log.")
    if log and log.suffix.lower() != ".srt":
        from geoloc_ros.flights.logs import read_log

        if options.time_offset_s is None:
            raise InputError(
                f"Give the seconds from the start of {log} to the video's first frame with --time-offset-s."
            )
        sensors = read_log(log)
    elif log or cues:
        sensors, equivalent_mm = read_subtitles(log or path, read_cues(log) if log else cues, near)
    elif options.height_m is None:
        raise InputError(f"{path} has no log beside it. Give one with --log, or a steady height with --height-m.")
    else:
        sensors = Sensors()
    camera = _camera(path, size, options, equivalent_mm, sensors.notes)
    stamps = {f"{path.name}#{index}": (tick - ticks[0]) * tick_s + offset_s for index, tick in enumerate(ticks)}
    if cut:
        ends_s = (ticks[-1] - ticks[0]) * tick_s
        sensors.notes.append(f"{path.name} is cut short. Its {len(ticks):,} frames end {ends_s:.1f} s after the first.")
    return sensors.flight(path, camera, stamps, lambda indices: _read_images(path, ticks, indices), options)


def read_cues(path: Path) -> list[Cue]:
    """A SubRip file's."""
    if path.stat().st_size > _MAX_SUBTITLE_BYTES:
        raise InputError(f"{path} is past the limit of {_MAX_SUBTITLE_BYTES // 10**6} MB. Split the flight into parts.")
    try:
        with av.open(f"file:{path}", format="srt", options=_ONLY_THIS_FILE) as container:
            return [_cue(packet) for packet in container.demux() if packet.size]
    except av.FFmpegError:
        return []


def _cue(packet: Any) -> Cue:
    return float(packet.pts * packet.time_base), bytes(packet).decode(errors="replace")


def _open(path: Path) -> Any:
    try:
        return av.open(f"file:{path}", options=_ONLY_THIS_FILE, metadata_errors="replace")
    except av.FFmpegError:
        with path.open("rb") as file:
            is_mp4 = file.read(8)[4:] == b"ftyp"
    if is_mp4:
        raise InputError(
            f"{path} ends at {path.stat().st_size:,} bytes, before the index that its frames need. "
            "Copy it again, or rebuild the index with untrunc and a whole video from the same camera."
        )
    raise InputError(
        f"{path} is not a flight. Give a flight folder, a bag, photos, or an MP4, MOV, MKV, AVI or TS video."
    )


def _index(path: Path, container: Any) -> tuple[list[int], list[Cue], bool]:
    """Each frame's time in the stream's ticks, the subtitles, and whether the file is cut short. Nothing is decoded."""
    stream, ticks, cues, cut = container.streams.video[0], set(), [], False
    try:
        for packet in container.demux(stream, *container.streams.subtitles[:1]):
            if not packet.size or packet.pts is None or packet.is_discard:
                continue
            if packet.stream.type == "subtitle":
                cues.append(_cue(packet))
            elif not (cut := packet.is_corrupt):
                ticks.add(packet.pts)
                check_length(path, len(ticks))
    except av.FFmpegError:
        cut = True
    return sorted(ticks), cues, cut or _ends_early(path, container, max(ticks, default=0))


def _ends_early(path: Path, container: Any, last_tick: int) -> bool:
    stream = container.streams.video[0]
    if container.format.name == "mpegts":  # it states no length, but is made of whole packets
        return all(path.stat().st_size % size for size in (188, 192))
    ticks = stream.frames if container.format.name == "avi" else stream.duration
    promised_s = ticks * stream.time_base if ticks else (container.duration or 0) / av.time_base
    return bool(last_tick * stream.time_base + 1 / (stream.average_rate or 1) < promised_s - _MISSING_S)


def _camera(
    path: Path, size: tuple[int, int], options: FlightOptions, equivalent_mm: float | None, notes: list[str]
) -> Camera:
    if camera := given_camera(options, *size):
        if (camera.width, camera.height) != size:
            raise wrong_size(path, camera, *size)
        return camera
    if not equivalent_mm:
        raise no_camera(f"{path} does not say what lens took it")
    notes.append(f"The lens is the subtitles' nominal {equivalent_mm:g} mm. If the video is cropped, give --fov-deg.")
    return camera_from_35mm(*size, equivalent_mm)


def _read_images(path: Path, ticks: list[int], indices: Sequence[int]) -> Iterator[Array | None]:
    with _open(path) as container:
        frames, converter = _decode(container, ticks), VideoReformatter()
        at, frame = -1, None
        for index in indices:
            while at < index:
                at, frame = next(frames, (len(ticks), None))
            if at != index or frame is None or frame.is_corrupt:
                yield None
            else:
                yield converter.reformat(frame, format="rgb24").to_ndarray()


def _decode(container: Any, ticks: list[int]) -> Iterator[tuple[int, Any]]:
    """Frames with their indices. A damaged packet costs its own frame."""
    stream = container.streams.video[0]
    stream.thread_type = "AUTO"
    # AVI keeps no times of showing, so there the order in which frames leave the decoder is all that holds.
    counted, count = container.format.name == "avi", 0
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            if packet.is_corrupt:
                continue
            try:
                frames = packet.decode()
            except av.FFmpegError:
                frames = [None] if counted else []
            for frame in frames:
                if counted or frame.pts is not None:
                    yield count if counted else bisect_left(ticks, frame.pts), frame
                count += 1
