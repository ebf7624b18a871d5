"""MAVROS's raw IMU and pitot tube: their messages, and subscriptions that lose none while a frame is matched."""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from geometry_msgs.msg import Vector3
from sensor_msgs.msg import FluidPressure, Imu
from std_msgs.msg import Header

from geoloc_ros.arrays import Array
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.nodes.conversions import seconds, stamp_of
from geoloc_ros.nodes.managed import ManagedNode
from geoloc_ros.nodes.queues import Backlog
from geoloc_ros.sensors.pitot import Pitot, comes_from_pitot, dynamic_pressure_pa
from geoloc_ros.sensors.samples import IMU_COLUMNS, from_ros_imu

IMU_TOPIC, PITOT_TOPIC = "mavros/imu/data_raw", "mavros/imu/diff_pressure"
IMU_BACKLOG = 2000  # five seconds at 400 Hz
_MOST_ROWS = 10 * IMU_BACKLOG  # that wait while no timer runs, as on a simulated clock that has stopped
_PITOT_BACKLOG = 100


def imu_message(sample: Sequence[float], offset_s: float = 0.0) -> Imu:
    """From a row of `IMU_COLUMNS`."""
    t_s, gx, gy, gz, ax, ay, az = map(float, sample)
    message = Imu(header=Header(stamp=stamp_of(t_s + offset_s), frame_id="base_link"))
    message.angular_velocity, message.linear_acceleration = Vector3(x=gx, y=-gy, z=-gz), Vector3(x=ax, y=-ay, z=-az)
    message.orientation_covariance[0] = -1
    return message


def pitot_message(header: Header, airspeed_m_s: float, pressure_altitude_m: float) -> FluidPressure:
    return FluidPressure(header=header, fluid_pressure=float(dynamic_pressure_pa(airspeed_m_s, pressure_altitude_m)))


class RawImu:
    """`hear` gets each sample as it comes, as a row of `IMU_COLUMNS`."""

    def __init__(self, node: ManagedNode, hear: Callable[[Sequence[float]], None] | None) -> None:
        self._hear, self._rows = hear, deque[Sequence[float]](maxlen=_MOST_ROWS)
        self._backlog = Backlog(node, Imu, IMU_TOPIC, self._hear_message, IMU_BACKLOG)

    def _hear_message(self, message: Imu) -> None:
        if sample := from_ros_imu(seconds(message.header.stamp), message):
            self._rows.append(sample)
            if self._hear:
                self._hear(sample)

    def take(self) -> Array:
        """(N, 7): all that has come since the last call."""
        self._backlog.drain()
        rows = np.array(self._rows).reshape(-1, len(IMU_COLUMNS))
        self._rows.clear()
        return rows


class Airspeed:
    def __init__(self, node: ManagedNode) -> None:
        self._pitot, self._from_pitot = Pitot(keep_s=2), True
        node.listen(FluidPressure, "mavros/imu/static_pressure", self._hear_static)
        self._backlog = Backlog(node, FluidPressure, PITOT_TOPIC, self._hear_differential, _PITOT_BACKLOG)

    def _hear_static(self, air: FluidPressure) -> None:
        self._from_pitot = comes_from_pitot(air.fluid_pressure)

    def _hear_differential(self, air: FluidPressure) -> None:
        if self._from_pitot:
            self._pitot.add(seconds(air.header.stamp), air.fluid_pressure)

    def at(self, frame: Frame, zero_m: float | None) -> float | None:
        """True airspeed at a frame's stamp. `zero_m` is the take-off's pressure altitude."""
        self._backlog.drain()
        if zero_m is None or frame.height_m is None:
            return None
        return self._pitot.airspeed_m_s(frame.t_s, zero_m + frame.height_m)
