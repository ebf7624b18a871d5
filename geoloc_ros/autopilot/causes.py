"""What the nodes' diagnostics can name, besides the reasons for which a match is refused."""

from enum import Enum, IntEnum
from typing import NamedTuple

from geoloc_ros.errors import Refusal


class Level(IntEnum):
    """As in diagnostic_msgs."""

    OK = 0
    WARN = 1
    ERROR = 2


class Finding(NamedTuple):
    level: Level
    name: str
    text: str

    @classmethod
    def of(cls, refusal: Refusal, level: Level) -> "Finding":
        return cls(level, refusal.value, refusal.advice)


class Cause(Enum):
    """Each has a level, and one line that says what to do. docs/topics.md lists them."""

    # Both nodes
    CLOCK_STOPPED = Level.ERROR, "use_sim_time is set, but /clock does not advance. Bridge it, or unset use_sim_time."
    CLOCKS_DISAGREE = Level.ERROR, "Stamps are on different clocks. Give every node one clock and one use_sim_time."
    CLOCK_RESET = Level.WARN, "The clock ran backwards, and tracking started afresh. Keep it from stepping in flight."
    OVERLOADED = Level.WARN, "The node is short of CPU time. Stop other work, or lower the camera's size or rate."

    # The localizer
    NO_IMAGES = Level.ERROR, "No images arrive. Start the camera's driver, and check the parameter image_topic."
    QOS_MISMATCH = Level.WARN, "The camera's QoS did not suit the subscription, which has been changed to suit it."
    IMAGES_LOST = Level.WARN, "Fewer images arrive than camera_info messages. Give the driver config/fastdds.xml."
    NO_CAMERA_INFO = Level.ERROR, "No calibration arrives on camera_info. Give the camera's driver its calibration."
    NO_ATTITUDE = Level.ERROR, "No attitude arrives on mavros/imu/data. Start MAVROS, and stream it at 10 Hz or more."
    NO_GIMBAL = Level.ERROR, "gimbal is set, but no gimbal reports its attitude. Install mavros_extras, or unset it."
    NO_BAROMETER = Level.ERROR, "No height arrives on mavros/altitude or mavros/imu/static_pressure. Check MAVROS."
    NO_LANDED_STATE = Level.WARN, "mavros/extended_state does not say whether the aircraft has landed. Stream it."
    NO_IMU = Level.WARN, "Nothing arrives on mavros/imu/data_raw, so ceiling_m applies. Check the link to MAVROS."
    IMU_TOO_SLOW = Level.WARN, "The raw IMU needs 40 Hz or more. Raise the link's baud rate, or stream less on it."
    IMU_STOPPED = Level.WARN, "The raw IMU stopped, so the autopilot's attitude stands in. Keep below ceiling_m."
    IMU_UNUSED = Level.WARN, "The raw IMU arrives but is not used, so ceiling_m applies. Replay a shadow flight."
    NO_ZERO = Level.ERROR, "The barometer was never zeroed. Start the localizer while the aircraft is on the ground."
    NO_START = Level.WARN, "No start position is known, so none is sent until vision locks. Set the parameter start."
    NO_VELOCITY = Level.WARN, "The position has no velocity, so it is not sent. That needs matches joined by video."
    NO_GEOID = Level.WARN, "geoloc/fix has no altitude without the EGM96 grid. Install the system's proj-data package."
    MAP_DAMAGED = Level.ERROR, "Part of the map cannot be read. Copy or build it again."
    GPU_FAILED = Level.WARN, "The GPU failed, and the CPU has taken over. Restart the localizer on the ground."
    INTERNAL_ERROR = Level.ERROR, "The localiser raised an error, and may start afresh. Please report the log."
    DISK_FULL = Level.WARN, "The state, recording or calibration cannot be saved. Free space, and check the path."

    # The bridge
    NO_MAVROS = Level.ERROR, "MAVROS is not connected to an autopilot. Start it, and check its fcu_url."
    LOCALIZER_SILENT = Level.ERROR, "Nothing arrives on geoloc/fix. The localizer's diagnostics say why."
    NO_POSITION = Level.ERROR, "The localizer has no position that is fit to fly on. Its diagnostics say why."
    VELOCITY_UNCERTAIN = Level.ERROR, "The velocity is too uncertain to send. Turn more gently, or fly lower."
    WRONG_PARAMETERS = Level.ERROR, "Load the autopilot's file from config/autopilot, and reboot it."
    TIGHT_PARAMETERS = Level.WARN, "They do not allow for the error at this height. Load this release's file."
    ERROR_TOO_LARGE = Level.WARN, "PX4 discards a fix whose stated error is over 50 m. Fly lower, or over the map."
    SLOW_STREAMS = Level.WARN, "The autopilot was asked for more. Raise the link's baud rate, or stream less on it."
    PARAMETERS_UNREAD = Level.WARN, "MAVROS has not listed the autopilot's parameters. Enable its param plugin."
    NEAR_CEILING = Level.WARN, "Without the raw IMU the fix stops at ceiling_m, which is within a tenth. Descend."
    TOO_HIGH = Level.ERROR, "With a gimbal or no raw IMU, no fix is sent above ceiling_m. Descend."
    NOT_ECHOED = Level.ERROR, "The autopilot does not report our fix as its GPS. Check system_id and its parameters."
    NOT_FUSED = Level.ERROR, "The autopilot's estimator is not using our fix. Check its parameters and its compass."
    NO_TIMESYNC = Level.WARN, "MAVROS stamps attitude on arrival. Set its timesync_rate to 10, on a link under 10 ms."
    SPOOFING = Level.WARN, "The receiver and the camera disagree. Suspect spoofing, or else a wrong start or mount."
    NO_RECEIVER = Level.WARN, "Shadow mode has no real GPS to compare with. Wait for the receiver's fix."

    def found(self, detail: str = "") -> Finding:
        level, advice = self.value
        return Finding(level, self.name.lower(), f"{detail} {advice}".strip())
