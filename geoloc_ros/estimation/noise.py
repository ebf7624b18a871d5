"""How wrong each thing is taken to be: one standard deviation, unless the name says otherwise."""

from dataclasses import dataclass
from math import radians


@dataclass(frozen=True)
class Noise:
    # Motion with no IMU. A multicopter holds an acceleration for a couple of seconds.
    speed_m_s: float = 15.0
    climb_m_s: float = 3.0
    acceleration_m_s2: tuple[float, float, float] = (3.0, 3.0, 0.8)
    acceleration_s: float = 2.0

    # The IMU, as `python -m benchmarks.imu` measures real ones. Its white noise is measured in flight.
    gyro_bias_rad_s: float = 0.005
    gyro_walk: float = 1e-4  # rad/s per √s
    least_gyro: float = 2e-4  # rad per √s
    accelerometer_bias_m_s2: float = 0.12
    accelerometer_walk: float = 3e-3  # m/s² per √s
    least_accelerometer: float = 5e-3  # m/s per √s
    scale_error: float = 0.007  # of each sensor's scale and axes, per √s
    first_tilt_rad: float = radians(3)  # the autopilot's, which starts ours
    axes_rad: float = radians(0.15)  # between the gyro's axes and the accelerometer's, which no flight reveals

    # The logged attitude. An unknown tilt is taken as level.
    drift_rad: float = radians(0.4)
    drift_s: float = 20.0
    unknown_tilt_rad: float = radians(10)
    unknown_tilt_s: float = 10.0
    mispaired_rad: float = radians(4)  # once the images contradict it: what a multicopter rocks in a few frames
    mispaired_s: float = 1.0
    jitter_rad: float = radians(0.06)
    compass_rad: float = radians(5)
    compass_rad2_per_s: float = radians(0.1) ** 2
    compass_rad2_per_rad: float = radians(2) ** 2  # its error changes with the heading
    compass_rad2_s: float = radians(1.5) ** 2  # what comes and goes within seconds, as a density
    free_turn_rad_s: float = radians(30)  # with neither compass nor flow

    # The barometer.
    barometer_m: float = 0.3
    pressure_m: float = 0.4  # gusts, and the aircraft's own airflow
    pressure_m_per_m2_s2: float = 0.002  # more of it with the square of the speed
    pressure_s: float = 8.0
    barometer_m2_per_s: float = 0.003  # the weather: a metre in five minutes
    height_scale: float = 0.03  # air 9 degrees from the standard atmosphere

    # The air.
    wind_m_s: float = 6.0
    wind_walk: float = 0.05  # m/s per √s
    shear: float = 0.2  # m/s per √m of height
    gust_s: float = 0.7  # for which a gust lasts. Its strength is measured in flight.
    airspeed_scale: float = 0.08
    sideslip_rad: float = radians(5)
    drag_per_s: float = 0.15  # rotors' drag for each m/s of airspeed: both what is expected, and twice its sigma

    # The camera. The priors of a calibration are the second of each pair.
    mount_rad: float = radians(1.5)  # mounted by eye
    least_mount_rad: float = radians(0.3)
    # With no IMU, the ground misleads the filter about the mount in ways that it does not model. So it learns only
    # a share of the first doubt, and the other is always reported.
    learned_mount: float = 0.55
    unlearned_mount: float = 0.85
    inertial_mount: float = 0.9  # times the mount's doubt: with an IMU a wide prior costs nothing after one turn
    focal_scale: tuple[float, float] = (0.08, 0.01)
    unlearned_focal_scale: tuple[float, float] = (0.03, 0.01)  # in photos, which cannot show it
    delay_s: tuple[float, float] = (0.12, 0.02)
    readout_s: tuple[float, float] = (0.02, 0.005)
    stamp_s: float = 0.003  # the jitter of an image's stamp against the IMU
    logged_stamp_s: float = 0.008  # and against the logged attitude
    lens_height_m: float = 0.25  # above the ground, when landed

    # Tracked features, in pixels of the tracker's view.
    least_feature_px: float = 0.015
    first_feature_px: float = 0.25
    creep_per_px: float = 0.14  # by which a feature slides on the ground, in heights per √height flown
    most_creep: float = 0.005
    # Times the square of its distance from the others' level, in heights. Water that flows along the track passes for
    # ground at another level. This much stops a shore from bending the velocity, and costs no drift over trees.
    creep_apart: float = 0.75
    # With no gyro to hold them, errors of the lens would bend the tilt. So features then count for much less.
    logged_creep: float = 0.02
    logged_feature_px: float = 0.1
    unknown_tilt_feature_px: float = 0.5
    creep_per_tilt: float = 0.15  # keeps a start from 2,000 m with 8° of wrong tilt within 2.5 sigmas
    swell: float = 0.005  # of the scale, for each height flown. Rendered hills and tree crowns give up to 0.01.
    swell_span_heights: float = 20.0
    dilution_per_s: float = 0.55  # fitted so that the scale has no bias over 1 km of unmapped ground

    # The ground.
    things_m: float = 14.0  # trees and roofs, on which a new landmark may lie
    things_heights: float = 0.16  # at most
    roughness: float = 0.02  # of the ground in view about a plane, in heights
    grade: float = 0.03  # over a view from 100 m. A wider view has less.
    grade_on_model: float = 0.02
    grade_span_heights: float = 3.0
    relief_m2_per_m: float = 0.08  # beyond the grade, with no elevation model: 3 m of rise or fall in 100 m
    relief_on_model_m2_per_m: float = 0.02  # what a model misses
    shift_heights: float = 0.008  # leaning roofs, shadows and seams in the map
    shift_span_heights: float = 1.0
    # A hillside looks like a tilted camera, and so do tall buildings on one side of the view.
    slope_rad: float = radians(4)
    slope_on_model_rad: float = radians(2)
    slope_span_heights: float = 1.5

    # Ground that moves: water, fog and cloud.
    current_m_s: float = 4.0
    unmatched_current_m_s: float = 1.2  # allowed for with no IMU, where the view fails to match the map
    unmatched_drift_m_s: float = 0.4  # the same with an IMU, which has missed up to 1.2 m/s from 120 m
    unmapped_drift_m_s: tuple[float, float] = (0.5, 0.1)  # where there is no map to ask: with no IMU, and with one


NOISE = Noise()
