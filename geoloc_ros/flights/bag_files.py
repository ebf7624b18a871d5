"""The messages in a bag's files. rosbags needs an index, so a file that was cut short is walked here."""

import bz2
import io
import re
import sqlite3
import struct
import sys
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from lz4.frame import LZ4FrameDecompressor
from rosbags import rosbag1, rosbag2

from geoloc_ros.flights.flight import check_length

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MAX_RECORD_BYTES = 2**29  # an uncompressed frame of the largest size fits; a longer length is damage
_DECOMPRESSORS: dict[bytes, Any] = {
    b"bz2": bz2.BZ2Decompressor,
    b"lz4": LZ4FrameDecompressor,
    b"zstd": zstd.ZstdDecompressor,
}
_MCAP_FOOTER, _MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK = 2, 3, 4, 5, 6
_ROS1_MESSAGE, _ROS1_CHUNK, _ROS1_CONNECTION = b"\2", b"\5", b"\7"
_ROS1_MAGIC, _MCAP_MAGIC = b"#ROSBAG V2.0\n", b"\x89MCAP0\r\n"


class Message(NamedTuple):
    topic: str
    kind: str  # such as Imu, with no package
    received_s: float
    data: bytes


class BagFiles:
    """A ROS 2 bag's folder, or the files of one recording."""

    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path = path
        self.files = sorted(files, key=lambda file: re.sub(r"\d+", lambda part: part[0].zfill(20), file.name))
        self.ros1 = any(file.suffix.lower() in (".bag", ".active") for file in files)
        self.damaged: set[str] = set()  # names of files, known once `messages` has run to its end

    def messages(self, types: Collection[str]) -> Iterator[Message]:
        """Those of these types, named as in sensor_msgs/msg/Imu, always in the same order."""
        # Only the folder's metadata tells of compression, and of a part that is missing.
        described = not self.ros1 and (self.path / "metadata.yaml").is_file()
        if described and (reader := self._open(self.path)):
            yield from self._until_damage(self.path, _read(reader, types), types)
            return
        for file in self.files:
            reader = self._open(file)
            yield from self._until_damage(file, _read(reader, types) if reader else self._walk(file), types)
        if described and not self.damaged:
            self.damaged.add(self.path.name)

    def _open(self, path: Path) -> Any:
        """None if rosbags cannot, or would pass over what a killed recorder left in SQLite's write-ahead log."""
        if any(Path(f"{file}-wal").exists() for file in self.files):
            return None
        if self.ros1:
            with path.open("rb") as file:
                if file.read(len(_ROS1_MAGIC)) != _ROS1_MAGIC:  # rosbags would load it all in search of a line's end
                    return None
        try:
            reader = rosbag1.Reader(path) if self.ros1 else rosbag2.Reader(path)
            reader.open()
        except PermissionError:
            raise
        except Exception:  # damage surfaces as whatever the parser trips on
            return None
        counts = [link.msgcount for link in reader.connections if link.msgtype.endswith("Image")]
        check_length(self.path, max(counts, default=0))
        return reader

    def _walk(self, file: Path) -> Iterator[tuple[str, str, float, bytes]]:
        if file.suffix.lower() == ".db3":
            yield from _walk_sqlite(file)
            return
        with file.open("rb") as stream:
            magic = _ROS1_MAGIC if self.ros1 else _MCAP_MAGIC
            if stream.read(len(magic)) == magic:
                yield from _walk_ros1(stream, {}) if self.ros1 else _walk_mcap(stream, {}, {})
        raise EOFError  # even at a record's end, since a whole file would have had its index

    def _until_damage(
        self, file: Path, messages: Iterator[tuple[str, str, float, bytes]], types: Collection[str]
    ) -> Iterator[Message]:
        try:
            for topic, type_name, received_s, data in messages:
                if type_name in types:
                    yield Message(topic, type_name.rpartition("/")[2], received_s, data)
        except Exception:  # as in `_open`
            self.damaged.add(file.name)


def _read(reader: Any, types: Collection[str]) -> Iterator[tuple[str, str, float, bytes]]:
    with closing(reader):
        links = [link for link in reader.connections if link.msgtype in types]
        for link, received_ns, data in reader.messages(links) if links else ():
            yield link.topic, link.msgtype, received_ns / 1e9, data


def _walk_sqlite(file: Path) -> Iterator[tuple[str, str, float, bytes]]:
    with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # SQLite then opens a file that is shorter than its header says
        topics = {key: (name, kind) for key, name, kind in database.execute("SELECT id, name, type FROM topics")}
        # A query for each row, because a cursor reads one ahead and would lose the last good one.
        query, key = "SELECT id, topic_id, timestamp, data FROM messages WHERE id >= ? ORDER BY id LIMIT 1", 0
        while row := database.execute(query, (key,)).fetchone():
            yield *topics[row[1]], row[2] / 1e9, row[3]
            key = row[0] + 1


def _sized(stream: BinaryIO, length: str = "<I", whole: bool = True) -> bytes:
    """Bytes that follow their own length."""
    (size,) = struct.unpack(length, stream.read(struct.calcsize(length)))
    if size > _MAX_RECORD_BYTES or (len(data := stream.read(size)) < size and whole):
        raise EOFError
    return data


def _chunk(compression: bytes, data: bytes) -> BinaryIO:
    """As much of a chunk as its bytes give."""
    plain = compression in (b"", b"none")
    return io.BytesIO(data if plain else _DECOMPRESSORS[compression]().decompress(data, _MAX_RECORD_BYTES))


def _walk_mcap(
    stream: BinaryIO, schemas: dict[bytes, str], channels: dict[bytes, tuple[str, str]]
) -> Iterator[tuple[str, str, float, bytes]]:
    while (code := stream.read(1)) and code[0] not in (0, _MCAP_FOOTER):
        record = io.BytesIO(_sized(stream, "<Q", whole=code[0] != _MCAP_CHUNK))
        key = record.read(2)
        if code[0] == _MCAP_SCHEMA:
            schemas[key] = _sized(record).decode()
        elif code[0] == _MCAP_CHANNEL:
            type_name = schemas.get(record.read(2), "")
            channels[key] = _sized(record).decode(), type_name
        elif code[0] == _MCAP_MESSAGE:
            _, received_ns, _ = struct.unpack("<IQQ", record.read(20))
            yield *channels[key], received_ns / 1e9, record.read()
        elif code[0] == _MCAP_CHUNK:
            record.seek(28)  # past its times, size and checksum
            yield from _walk_mcap(_chunk(_sized(record), _sized(record, "<Q", whole=False)), schemas, channels)


def _walk_ros1(stream: BinaryIO, links: dict[bytes, tuple[str, str]]) -> Iterator[tuple[str, str, float, bytes]]:
    while stream.read(1):
        stream.seek(-1, io.SEEK_CUR)
        header = _ros1_fields(_sized(stream))
        data = _sized(stream, whole=header[b"op"] != _ROS1_CHUNK)
        if header[b"op"] == _ROS1_CONNECTION:
            links[header[b"conn"]] = (
                header[b"topic"].decode(),
                _ros1_fields(data)[b"type"].decode().replace("/", "/msg/"),
            )
        elif header[b"op"] == _ROS1_MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield *links[header[b"conn"]], seconds + nanoseconds / 1e9, data
        elif header[b"op"] == _ROS1_CHUNK:
            # The chunk that a killed recorder was writing still has a length of 0, and its records follow.
            yield from _walk_ros1(_chunk(header[b"compression"], data), links)


def _ros1_fields(data: bytes) -> dict[bytes, bytes]:
    stream, fields = io.BytesIO(data), {}
    while stream.tell() < len(data):
        name, _, value = _sized(stream).partition(b"=")
        fields[name] = value
    return fields
