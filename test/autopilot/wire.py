"""A MAVLink parser that shares nothing with pymavlink, written from common.xml's field lists."""

import struct
from types import SimpleNamespace

# id: (name, CRC_EXTRA, layout, fields in wire order)
MESSAGES = {
    113: (
        "HIL_GPS",
        124,
        "<QiiiHHHhhhHBBBH",
        "time_usec lat lon alt eph epv vel vn ve vd cog fix_type satellites id yaw",
    ),
    232: (
        "GPS_INPUT",
        151,
        "<QIii9fHHBBBH",
        "time_usec time_week_ms lat lon alt hdop vdop vn ve vd speed_accuracy horiz_accuracy vert_accuracy "
        "ignore_flags time_week gps_id fix_type satellites yaw",
    ),
    296: (
        "GLOBAL_POSITION_SENSOR",
        158,
        "<QIii4f5B",
        "time_usec processing_time lat lon alt_ellipsoid alt eph epv target_system target_component id source flags",
    ),
}


def crc(data):
    """CRC-16/MCRF4XX, bit by bit."""
    value = 0xFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ (0x8408 if value & 1 else 0)
    return value


def serialise(message):
    """A mavros_msgs/Mavlink as MAVROS puts it on the wire: trailing zeros are trimmed, and the checksum is kept."""
    payload = struct.pack(f"<{len(message.payload64)}Q", *message.payload64)[: message.len].rstrip(b"\0") or b"\0"
    header = (message.magic, len(payload), message.incompat_flags, message.compat_flags)
    header += (message.seq, message.sysid, message.compid)
    return bytes(header) + message.msgid.to_bytes(3, "little") + payload + message.checksum.to_bytes(2, "little")


def parse(frame):
    magic, length, incompatible, _, seq, sysid, compid = frame[:7]
    name, extra, layout, names = MESSAGES[int.from_bytes(frame[7:10], "little")]
    assert (magic, incompatible, len(frame)) == (0xFD, 0, length + 12)
    assert crc(frame[1:-2] + bytes([extra])) == int.from_bytes(frame[-2:], "little")
    values = struct.unpack(layout, frame[10:-2].ljust(struct.calcsize(layout), b"\0"))
    return SimpleNamespace(
        name=name, seq=seq, sysid=sysid, compid=compid, **dict(zip(names.split(), values, strict=True))
    )
