"""A stand-in for the localiser whose positions show what it was given. As a script, it is the node around one."""

import numpy as np

from geoloc_ros.errors import Refusal
from geoloc_ros.navigation.calibration import Calibration
from geoloc_ros.navigation.messages import Estimate, Position, Status

METRES_PER_DEGREE = 110_574


class DeadReckoner:
    """It goes north by the sum of the IMU's `gz`. Its altitude adds the pitch and the airframe's roll to its height."""

    def __init__(self, area, camera, settings, live):
        self._arm_m, self._imu = settings.lever_arm_m, np.zeros((0, 7))
        self._altitude_m, self.inertial, self.away = 0.0, False, False

    def reset(self):
        pass

    def hear_imu(self, rows):
        self._imu = np.vstack([self._imu, rows])

    def learned(self):
        return Calibration(version=1, delay_s=self._arm_m[0], readout_s=len(self._imu) / 1e6)

    def step(self, frame):
        self._altitude_m = frame.height_m + frame.pitch_deg + (frame.airframe_deg or (0, 0, 0))[2]
        return self._estimate(frame.t_s, Status.FIX, None)

    def coast(self, readings):
        return self._estimate(readings.t_s, Status.COAST, Refusal.NO_IMAGE)

    def _estimate(self, t_s, status, reason):
        heard = self._imu[self._imu[:, 0] <= t_s]
        self.inertial = len(heard) > 0 and bool(t_s - heard[-1, 0] < 0.1)
        place, errors = (heard[:, 3].sum() / METRES_PER_DEGREE, 8.0), (3.0, np.eye(2) * 9, 1.0)
        position = Position(*place, 900.0, self._altitude_m, 0.0, *errors, (0, 0, 0), 0.3, None, 900.0, self.inertial)
        return Estimate(t_s, status, position, reason)


if __name__ == "__main__":
    from geoloc_ros.nodes import localizer

    localizer.Localizer = DeadReckoner
    localizer.main()
