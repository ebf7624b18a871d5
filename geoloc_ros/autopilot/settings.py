"""The bridge's parameters. The command line imports them, so this stays light."""

from enum import Enum

from pydantic import BaseModel, ConfigDict, Field


class Route(str, Enum):
    HIL_GPS = "hil_gps"
    GLOBAL_POSITION_SENSOR = "global_position_sensor"
    GPS_INPUT = "gps_input"


class Sending(BaseModel):
    """Those that decide which positions are sent, and so are replay's options too."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    route: Route = Field(Route.HIL_GPS, description="The message: gps_input for ArduPilot, and either other for PX4.")
    # An error in a borrowed tilt moves our fix by the height times it, which the estimator answers with more tilt.
    # With our parameter files PX4's EKF is then steady at 200 m and diverges at 250 m (docs/simulation.md).
    ceiling_m: float = Field(
        200.0, ge=10, le=10_000, description="Without the raw IMU, no fix is sent from higher above the ground."
    )


class BridgeSettings(Sending):
    system_id: int = Field(1, ge=1, le=255, description="The autopilot's system id, which is MAVROS's tgt_system.")
    delay_s: float = Field(
        0.2, ge=0, le=0.25, description="The autopilot's GPS delay. Each fix describes that long ago."
    )
    shadow: bool = Field(False, description="Send the autopilot no position, and only compare with its receiver.")
