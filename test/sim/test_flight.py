from dataclasses import replace

import cv2
import numpy as np
import pytest

from geoloc_ros.errors import InputError
from geoloc_ros.geometry.attitude import rotation
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LocalFrame, offset_m
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import Terrain
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.motion import Air
from geoloc_ros.sim.multicopter import Multicopter, Sortie
from geoloc_ros.sim.options import Errors, Faults
from geoloc_ros.sim.render import Renderer
from geoloc_ros.sim.rig import Rig
from geoloc_ros.sim.route import pattern
from geoloc_ros.sim.sensors import PERFECT

SMALL = Rig(Camera.from_field_of_view(96, 72, 70))
CORNER = np.array([(0, 0, 100), (200, 0, 100), (200, 200, 100)])
PICTURE = cv2.resize(np.random.default_rng(0).integers(20, 180, (300, 300, 3), np.uint8), None, fx=3, fy=3)


@pytest.fixture(scope="module")
def ground():
    return Ground.of_picture(PICTURE, LocalFrame(-33.0, 151.0), 1.0)


def only(**errors):
    return PERFECT.model_copy(update=errors)


def fly(ground, errors, rig=SMALL, **more):
    return list(Simulation(ground, Multicopter(CORNER), rig, errors, **{"rate_hz": 2, **more}))


def test_the_true_velocity_is_that_of_the_true_positions(ground):
    truths = [truth for _, truth in fly(ground, PERFECT, rate_hz=10)]
    for before, truth, after in zip(truths, truths[1:], truths[2:], strict=False):
        moved = (*offset_m(before.lat, before.lon, after.lat, after.lon), before.height_m - after.height_m)
        assert np.divide(moved, 0.2) == pytest.approx(truth.velocity_ned, abs=0.01)


def test_it_leans_forward_at_speed_into_a_turn_and_against_the_wind():
    def mean_lean(trajectory, start, end):
        return np.mean([-trajectory.attitude(t).as_matrix()[:2, 2] for t in np.arange(start, end, 0.2)], axis=0)

    calm = Multicopter(CORNER)
    assert mean_lean(calm, 0, 14) == pytest.approx((0.15, 0), abs=0.02)
    assert mean_lean(calm, 19, 21)[0] < -0.05
    assert mean_lean(calm, 19, 21)[1] > 0.2
    assert mean_lean(Multicopter(CORNER, air=Air((0, 8))), 0, 14)[1] < -0.1


def test_a_whole_flight_starts_and_ends_at_rest_on_the_ground_and_never_jerks():
    trajectory = Multicopter(CORNER, takeoff=True)
    for t, place in ((2, (0, 0, 0)), (trajectory.duration_s - 2, (200, 200, 0))):
        assert not trajectory.airborne(t)
        assert trajectory.position(t) == pytest.approx(place, abs=1e-3)
        assert trajectory.velocity(t) == pytest.approx((0, 0, 0), abs=1e-3)
    t = np.arange(0, trajectory.duration_s, 0.1)
    assert trajectory.position(t)[:, 2].min() == pytest.approx(-100, abs=0.5)
    assert trajectory.position(t)[:, 2].max() < 1e-3
    assert np.linalg.norm(np.diff(trajectory.velocity(t), axis=0), axis=1).max() < 0.35


def test_default_errors_are_3_degrees_of_compass_2_percent_of_height_and_a_drifting_tilt(ground):
    route = pattern("survey", ground.grid, 100)
    flight = list(Simulation(ground, Multicopter(route), SMALL, rate_hz=0.5))
    yaw = [(frame.yaw_deg - truth.yaw_deg + 180) % 360 - 180 for frame, truth in flight]
    assert np.abs(yaw) == pytest.approx(3, abs=0.3)
    assert abs(np.mean([frame.height_m / truth.height_m for frame, truth in flight]) - 1) == pytest.approx(0.02, 0.05)
    assert np.std([frame.pitch_deg - truth.pitch_deg for frame, truth in flight]) == pytest.approx(0.3, 0.2)


def test_a_seed_gives_the_same_flight_again_and_another_seed_does_not(ground):
    first, again, other = (fly(ground, Errors(cloud=0.3), duration_s=1, seed=seed)[1][0] for seed in (1, 1, 2))
    assert np.array_equal(first.image, again.image)
    assert first.height_m == again.height_m != other.height_m


@pytest.mark.parametrize("gimbal", [False, True])
def test_the_frames_angles_and_the_mount_give_the_cameras_pose(ground, gimbal):
    frame, truth = fly(ground, PERFECT, replace(SMALL, mount_deg=(90, 30, 0), gimbal=gimbal), duration_s=1)[1]
    camera = rotation(frame.yaw_deg, frame.pitch_deg, frame.roll_deg) @ (np.eye(3) if gimbal else rotation(90, 30, 0))
    expected = Renderer(ground, SMALL.camera)(np.array([truth.north_m, truth.east_m, -truth.altitude_m]), camera)
    assert np.abs(frame.image.astype(int) - expected).mean() < 0.1
    assert ((frame.pitch_deg, frame.roll_deg) == pytest.approx((30, 0), abs=1e-6)) == gimbal


def test_a_mount_error_turns_the_image_and_not_the_angles(ground):
    wrong = fly(ground, only(mount_error_deg=(0, 5, 0)), duration_s=1)[1][0]
    stated = fly(ground, PERFECT, replace(SMALL, mount_deg=(0, 5, 0)), duration_s=1)[1][0]
    assert np.array_equal(wrong.image, stated.image)
    assert wrong.pitch_deg == stated.pitch_deg


def test_a_delayed_camera_shows_the_past_under_the_present_stamp(ground):
    prompt, late = (fly(ground, only(delay_s=delay), duration_s=2) for delay in (0, 0.5))
    assert np.array_equal(late[2][0].image, prompt[1][0].image)
    assert late[2][1] == prompt[2][1]


def test_a_slow_shutter_blurs_along_the_track(ground):
    sharp, slow = (fly(ground, only(shutter_s=s), duration_s=1)[1][0].image.astype(int) for s in (0, 0.8))
    along, across = (np.diff(slow, axis=axis).std() / np.diff(sharp, axis=axis).std() for axis in (0, 1))
    assert along < 0.8 * across


def test_cloud_hides_about_its_share_and_dropouts_lose_theirs(ground):
    route = Multicopter(pattern("survey", ground.grid, 100))
    flight = list(Simulation(ground, route, SMALL, only(cloud=0.4, dropouts=0.25), rate_hz=0.5))
    assert len(flight) / (route.duration_s / 2) == pytest.approx(0.75, abs=0.07)
    assert np.mean([frame.image.mean(2) > 168 for frame, _ in flight]) == pytest.approx(0.4, abs=0.1)


def test_exposure_changes_the_brightness(ground):
    steady, changing = (fly(ground, only(exposure_stops=stops)) for stops in (0, 0.5))
    gains = [b.image.mean() / a.image.mean() for (a, _), (b, _) in zip(steady, changing, strict=True)]
    assert np.std(np.log2(gains) * 2.2) == pytest.approx(0.5, 0.3)


def test_a_route_into_a_hill_is_refused():
    hill = Terrain(Grid.around(0, 0, 100, 9, 9), np.tile(np.arange(9) * 80.0, (9, 1)))
    with pytest.raises(InputError, match="meets the ground"):
        Simulation(Ground.of_picture(PICTURE, LocalFrame(0, 0), 1.0, hill), Multicopter(CORNER))


def test_a_route_of_days_is_refused():
    with pytest.raises(InputError, match="hours"):
        Multicopter(CORNER * (1e6, 1, 1))


@pytest.mark.parametrize("name", ["survey", "loop", "eight", "line", "random"])
def test_patterns_keep_one_height_inside_the_edges(name):
    route = pattern(name, Grid(500, -100, 0.5, 1600, 2000), 100)
    assert (route >= (-200.001, -0.001, 100)).all()
    assert (route <= (400.001, 800.001, 100)).all()
    assert (np.ptp(route[:, :2], axis=0) > 500).all()


def test_the_heading_wanders_and_the_barometer_spikes_now_and_then(ground):
    route = Multicopter(pattern("survey", ground.grid, 100))
    flight = list(Simulation(ground, route, SMALL, only(heading_deg=5, barometer_spike_m=12), rate_hz=1))
    yaw = [(frame.yaw_deg - truth.yaw_deg + 180) % 360 - 180 for frame, truth in flight]
    assert np.std(yaw) == pytest.approx(5, 0.25)
    spikes = np.array([abs(frame.height_m - truth.height_m) for frame, truth in flight]).round(2)
    assert set(spikes) == {0, 12}
    assert (spikes > 0).mean() == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize(("lie", "landed_s"), [("in-air", [8, 9]), ("stuck", list(range(10)))])
def test_the_landed_flag_can_lie(ground, lie, landed_s):
    flight = fly(ground, PERFECT, rate_hz=1, duration_s=12, faults=Faults(landed_flag=lie, fault_at_s=8, fault_for_s=2))
    assert [frame.t_s for frame, _ in flight if frame.landed] == landed_s


def test_a_frozen_camera_repeats_its_view_with_fresh_noise(ground):
    faults = Faults(frozen_camera=True, fault_at_s=1, fault_for_s=2)
    images = [frame.image.astype(int) for frame, _ in fly(ground, Errors(), rate_hz=1, duration_s=4, faults=faults)]
    changes = np.abs(np.diff(images, axis=0)).mean((1, 2, 3))
    assert (changes[:2] > 0.5).all()
    assert (changes[:2] < 3).all()
    assert changes[2] > 10


def test_a_zoom_is_logged_and_an_error_of_the_focal_length_is_not(ground):
    zoomed = fly(ground, PERFECT, replace(SMALL, zoom=1.5), rate_hz=1, duration_s=16)
    wrong = fly(ground, only(focal_share=0.5), rate_hz=1, duration_s=16)
    assert (zoomed[0][0].zoom, zoomed[15][0].zoom, wrong[15][0].zoom) == (1, 1.5, 1)
    assert np.array_equal(zoomed[15][0].image, wrong[15][0].image)
    assert not np.array_equal(zoomed[0][0].image, wrong[0][0].image)


def test_a_gimbal_slews_and_its_imu_turns_with_it(ground):
    rig = replace(SMALL, gimbal=True, mount_deg=(0, 10, 0), slew_deg=30)
    simulation = Simulation(ground, Multicopter(CORNER), rig, PERFECT, rate_hz=1, duration_s=9)
    frames, samples = [frame for frame, _ in simulation], np.vstack(list(simulation.imu()))
    assert (frames[0].pitch_deg, frames[8].pitch_deg) == pytest.approx((10, 40), abs=0.01)
    assert np.degrees(samples[:, 2].sum() / 200) == pytest.approx(30, abs=0.1)


def test_an_airframes_imu_turns_with_the_airframes_angles_and_not_with_the_gimbal(ground):
    rig = replace(SMALL, gimbal=True, mount_deg=(0, 10, 0), slew_deg=30, airframe_imu=True)
    simulation = Simulation(ground, Multicopter(CORNER), rig, PERFECT, rate_hz=1, duration_s=21)
    frames, turned = [frame for frame, _ in simulation], np.eye(3)
    for rates in np.vstack(list(simulation.imu(50)))[:1000, 1:4]:
        turned = turned @ cv2.Rodrigues(rates / 50)[0]
    assert rotation(*frames[0].airframe_deg) @ turned == pytest.approx(rotation(*frames[20].airframe_deg), abs=1e-3)
    assert frames[8].pitch_deg == pytest.approx(40, abs=0.01)
    assert frames[8].airframe_deg[1] < 0


@pytest.mark.parametrize("dead", ["dead_camera", "dead_imu"])
def test_one_sensor_dies_for_a_while_and_the_other_goes_on(ground, dead):
    faults = Faults(fault_at_s=2, fault_for_s=3, **{dead: True})
    simulation = Simulation(ground, Multicopter(CORNER), SMALL, PERFECT, duration_s=7, faults=faults)
    stamps = [frame.t_s for frame, _ in simulation], np.vstack(list(simulation.imu()))[:, 0]
    gaps_s = [np.diff(times_s).max() for times_s in stamps]
    assert gaps_s == pytest.approx([3.1, 0.005] if dead == "dead_camera" else [0.1, 3.005])


def receiver_errors_m(ground, **faults):
    simulation = Simulation(ground, Multicopter(CORNER), SMALL, faults=Faults(fault_at_s=10, **faults))
    t_s, lat, lon, _, *velocity = simulation.gps().T
    off = np.column_stack(ground.frame.to_local(lat, lon)) - simulation.motion.position(t_s)[:, :2]
    return t_s, np.hypot(*off.T), np.linalg.norm(np.column_stack(velocity) - simulation.motion.velocity(t_s), axis=1)


def test_a_receiver_is_sound_until_it_is_jammed_stepped_or_drawn_away(ground):
    t_s, off_m, _ = receiver_errors_m(ground)
    assert t_s[-1] > 39
    assert 0.1 < off_m.max() < 4
    t_s, *_ = receiver_errors_m(ground, receiver="jammed", fault_for_s=20)
    assert not ((t_s > 12) & (t_s < 30)).any()
    assert t_s[-1] > 39
    t_s, off_m, _ = receiver_errors_m(ground, receiver="stepped", spoof_m=300)
    assert off_m == pytest.approx(300 * (t_s >= 10), abs=4)
    t_s, off_m, off_m_s = receiver_errors_m(ground, receiver="drawn", spoof_m_s=2)
    assert np.abs(np.diff(off_m)).max() < 0.5
    assert (off_m[-1], off_m_s[-1]) == pytest.approx((2 * (t_s[-1] - 12.5), 2), rel=0.15)


def test_nothing_is_recorded_while_the_power_is_off(ground):
    motion = Multicopter(CORNER, takeoff=True, sortie=Sortie(carried_m=70))
    simulation = Simulation(ground, motion, SMALL, duration_s=70, faults=Faults(power_off=True))
    for stamps in (simulation.times_s, simulation.gps()[:, 0], np.vstack(list(simulation.imu()))[:, 0]):
        assert np.diff(stamps).max() > 70 / 1.4
