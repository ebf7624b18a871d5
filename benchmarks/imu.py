"""The simulated IMU's errors beside those of real logs, by one measure: `python -m benchmarks.imu`."""

import numpy as np
from scipy.signal import welch

from benchmarks import places
from benchmarks.table import rms, show
from geoloc_ros.sensors.samples import GRAVITY
from geoloc_ros.sim.imu import imu_samples
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.wing import Wing

_LOGS = ("wing", "quad-a", "quad-b")
_RATE_HZ = 50
_NOISE_ABOVE_HZ = 15  # an airframe's own motion is slower
_AT_REST_RAD_S = 0.004  # the spread of one second's rates
_AT_REST_M_S2 = 0.5  # from g
_FLYING_RAD_S = 0.02
_DRIFT_OVER_S = 60
HEADER = (
    "Gyro bias, mrad/s",
    "Gyro drift in 60 s, mrad/s",
    "Gyro noise at rest, mrad/s/√Hz",
    "Gyro noise in flight, mrad/s/√Hz",
    "Error of g, m/s²",
    "Drift of g in 60 s, m/s²",
    "Accelerometer noise at rest, mm/s²/√Hz",
    "Accelerometer noise in flight, mm/s²/√Hz",
    "Samples lost, %",
)


def measure(imu: np.ndarray) -> np.ndarray:
    """The columns of HEADER, from about 50 Hz. NaN where the log never rests for long enough."""
    seconds = imu[: len(imu) // _RATE_HZ * _RATE_HZ, 1:].reshape(-1, _RATE_HZ, 6)
    spread = seconds[..., :3].std(1).max(1)
    hertz, power = welch(seconds, _RATE_HZ, nperseg=_RATE_HZ, axis=1)
    noise = np.sqrt(power[:, hertz > _NOISE_ABOVE_HZ].mean(1))
    means = seconds.mean(1)
    biases = np.column_stack([means[:, :3], np.linalg.norm(means[:, 3:], axis=1) - GRAVITY])
    resting, flying = (spread < _AT_REST_RAD_S) & (np.abs(biases[:, 3]) < _AT_REST_M_S2), spread > _FLYING_RAD_S
    drifts = (biases[_DRIFT_OVER_S:] - biases[:-_DRIFT_OVER_S])[resting[_DRIFT_OVER_S:] & resting[:-_DRIFT_OVER_S]]

    def density(when: np.ndarray, axes: slice) -> float:
        return 1000 * rms(np.median(noise[when, axes], axis=0)) if when.any() else np.nan

    steps = np.diff(imu[:, 0])
    lost = np.maximum(np.rint(steps / np.median(steps)) - 1, 0).sum() / len(steps)
    gyro, force = np.s_[:3], np.s_[3:]
    return np.array(
        [
            *(1000 * rms(biases[resting, gyro]), 1000 * rms(drifts[:, gyro])),
            *(density(resting, gyro), density(flying, gyro)),
            *(rms(biases[resting, force]), rms(drifts[:, force])),
            *(density(resting, force), density(flying, force)),
            100 * lost,
        ]
    )


def logged(name: str) -> np.ndarray:
    return measure(np.loadtxt(places.data() / "logs" / name / "imu.csv", delimiter=",", skiprows=1))


def simulated(wing: bool, flights: int = 40) -> np.ndarray:
    """The root mean square over flights that first stand for three minutes, as the wing's log does."""
    rows = []
    for seed in range(flights):
        route = np.array([(0, 0, 80), (500, 0, 80), (500, 500, 80), (0, 500, 80)])
        motion = Wing(route, 20, True, seed=seed, pad_s=180) if wing else Multicopter(route / 3, 8, seed=seed)
        blocks = imu_samples(motion, motion.attitude, Errors(), _RATE_HZ, motion.duration_s, seed)
        rows.append(measure(np.vstack(list(blocks))))
    return np.sqrt(np.mean(np.square(rows), axis=0))


if __name__ == "__main__":
    table = {f"`{name}`": logged(name) for name in _LOGS}
    table |= {"Simulated wing": simulated(True), "Simulated multicopter": simulated(False)}
    cells = np.array([[f"{value:.2g}".replace("nan", "") for value in row] for row in table.values()])
    show(("", *table), ((name, *column) for name, column in zip(HEADER, cells.T, strict=True)))
