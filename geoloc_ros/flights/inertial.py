"""What becomes of a recording's IMU once it is checked."""

from pathlib import Path

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.flights.flight import Record
from geoloc_ros.sensors.imu.check import check_imu
from geoloc_ros.sensors.imu.fault import IF_OF_A_GIMBAL, ImuFault
from geoloc_ros.sensors.imu.windows import WINDOW_S
from geoloc_ros.sensors.samples import IMU_COLUMNS, no_samples
from geoloc_ros.sensors.telemetry import CLOCK_RESET_S, Series, to_angles
from geoloc_ros.tables import NumberTable


def read_imu(path: Path, records: list[Record], gimbal: bool, notes: list[str]) -> Array:
    """imu.csv. Its owner can mend it, so a fault is an error, unless a gimbal's angles may be what does not fit."""
    table = NumberTable(path, IMU_COLUMNS)
    notes += table.notes
    attitudes = np.array([(each.t_s, *(each.airframe_deg or each.angles_deg)) for each in records], float)
    in_doubt = gimbal and not any(each.airframe_deg for each in records)
    try:
        checked = check_imu(table.values, attitudes[:, 0], attitudes)
    except ImuFault as fault:
        if fault.certain and not in_doubt:
            raise InputError(f"{path} {fault.cause}. {fault.remedy}. Or remove the file.") from None
        remedy = (
            f"{fault.remedy}, or {IF_OF_A_GIMBAL}" if in_doubt and IF_OF_A_GIMBAL not in fault.remedy else fault.remedy
        )
        notes.append(f"{path.name} is left out: it {fault.cause}. {remedy}.")
        return no_samples()
    if checked.remarks:
        notes.append(f"{path.name} {', and '.join(checked.remarks)}.")
    return checked.imu


def recorded_imu(imu: Array, frames_s: Array, airframe: Series, notes: list[str]) -> Array:
    """A bag's or a log's, which nobody can mend, so a fault only leaves it out. `airframe` holds quaternions."""
    imu = imu[np.isfinite(imu).all(axis=1)]
    if not len(imu):
        return no_samples()
    if (np.diff(imu[:, 0]) > -CLOCK_RESET_S).all():  # stamps step back a little as clocks are synchronised
        imu = imu[np.argsort(imu[:, 0], kind="stable")]
    firsts = np.unique(np.array(airframe.stamps) // WINDOW_S, return_index=True)[1]
    attitudes = np.array([(airframe.stamps[at], *to_angles(airframe.sample(at).tolist())) for at in firsts])
    try:
        checked = check_imu(imu, frames_s, attitudes.reshape(-1, 4))
    except ImuFault as fault:
        notes.append(f"The IMU is left out: it {fault.cause}.")
        return no_samples()
    if checked.slowness:
        notes.append(f"The IMU is left out: it {checked.slowness}.")
        return no_samples()
    if checked.remarks:
        notes.append(f"The IMU {', and '.join(checked.remarks)}.")
    return checked.imu
