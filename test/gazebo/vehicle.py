"""What the mission needs of a simulated aircraft, and a quick one that needs no Gazebo."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from geoloc_ros.geometry.attitude import turn, turn_vector
from geoloc_ros.sensors.samples import GRAVITY
from geoloc_ros.sim.flight import LEGS_M
from geoloc_ros.sim.multicopter import lean
from geoloc_ros.sim.render import Renderer
from geoloc_ros.sim.rig import CAMERA

STEP_S = 0.1  # one camera frame
LAG_S = 0.55  # of the velocity behind its command: Gazebo's example gain of 2.7 on 1.5 kg
DRAG = 0.14  # m/s² for each m/s, from the rotors


@dataclass(frozen=True)
class Sample:
    """What the sensors gave during one step, before any error is added, and the truth at its end."""

    t_s: float
    image: np.ndarray
    attitudes: list  # (t_s, ned_from_body)
    height_m: float  # by the barometer, from any zero
    true_ned: np.ndarray  # from the pad
    imu: list  # rows of imu.csv
    airspeed_m_s: float


def leaning(push_ned, yaw_rad):
    return Rotation.from_euler("ZYX", [yaw_rad, *lean(push_ned, yaw_rad)]).as_matrix()


class PointMass:
    """Follows a velocity as Gazebo's multicopter does, and sees the ground through our own renderer."""

    def __init__(self, ground):
        self._render = Renderer(ground, CAMERA)
        self._ticks, self._yaw = 0, np.pi / 2
        self._position, self._velocity, self._push = np.zeros((3, 3))

    def step(self, command):
        """`command` is None with the motors off, or (velocity in the body frame, yaw rate clockwise)."""
        attitudes, imu, tick_s = [], [], STEP_S / 5
        for _ in range(5):
            self._ticks += 1
            body, velocity = leaning(self._push, self._yaw), self._velocity.copy()
            if command:
                wanted = leaning(self._push, self._yaw) @ command[0]
                self._push += (((wanted - self._velocity) / LAG_S).clip(-3, 3) - self._push) * tick_s / 0.2
                self._velocity += (self._push - DRAG * self._velocity * (1, 1, 0)) * tick_s
                self._position += self._velocity * tick_s
                self._yaw += command[1] * tick_s
            if self._position[2] > 0:
                self._position[2], self._velocity[:], self._push[:] = 0, 0, 0
            attitudes.append((self._ticks * tick_s, leaning(self._push, self._yaw)))
            turned = turn_vector(body.T @ attitudes[-1][1])
            force = (body @ turn(turned / 2)).T @ ((self._velocity - velocity) / tick_s - (0, 0, GRAVITY))
            imu.append(((self._ticks - 0.5) * tick_s, *turned / tick_s, *force))
        image = self._render(self._position - (0, 0, LEGS_M), attitudes[-1][1])
        airspeed_m_s = float(np.linalg.norm(self._velocity))
        return Sample(attitudes[-1][0], image, attitudes, -self._position[2], self._position.copy(), imu, airspeed_m_s)

    def close(self):
        pass
