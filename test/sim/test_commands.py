import csv
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import rasterio
from pyproj import Geod, Transformer
from rasterio.transform import from_origin
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from geoloc_ros.cli.main import app
from geoloc_ros.errors import InputError
from geoloc_ros.flights.open import open_flight
from geoloc_ros.resources import data_home
from geoloc_ros.sim import gazebo
from geoloc_ros.sim.rehearsal import Rehearsal
from geoloc_ros.sim.sitl import prepare

UTM, WEST, TOP = "EPSG:32755", 700_000, 6_100_000  # far from the zone's meridian, so grid north is 1.3° off true
MARK = (WEST + 230, TOP - 180)
TO_DEGREES = Transformer.from_crs(UTM, "EPSG:4326")
MARK_PLACE = TO_DEGREES.transform(*MARK)
EXACT = ["--compass-deg", 0, "--height-share", 0, "--tilt-deg", 0, "--barometer-m", 0, "--exposure-stops", 0]


def geoloc(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def write_raster(path, bands, pixel_m):
    place = {"crs": UTM, "transform": from_origin(WEST, TOP, pixel_m, pixel_m), "dtype": bands.dtype}
    with rasterio.open(path, "w", "GTiff", *bands.shape[:0:-1], len(bands), **place) as raster:
        raster.write(bands)
    return path


@pytest.fixture(scope="module")
def imagery(tmp_path_factory):
    """400 m of green, with one red square."""
    rgb = np.random.default_rng(0).integers(60, 100, (3, 400, 400), np.uint8)
    rgb[1] += 40
    rgb[:, 178:182, 228:232] = np.array([250, 20, 20])[:, None, None]
    return write_raster(tmp_path_factory.mktemp("imagery") / "area.tif", rgb, 1)


@pytest.fixture(scope="module")
def dem(imagery):
    """300 m in the west, rising by a tenth."""
    heights = np.tile(300 + np.arange(40, dtype=np.float32) + 0.5, (1, 40, 1))
    return write_raster(imagery.with_name("dem.tif"), heights, 10)


def write_plan(path, waypoints, frame=3):
    """Waypoints are (metres east, metres south, height), and the first is home."""
    places = [(*TO_DEGREES.transform(WEST + east, TOP - south), height) for east, south, height in waypoints]
    items = [{"type": "SimpleItem", "command": 16, "frame": frame, "params": [0, 0, 0, 0, *at]} for at in places[1:]]
    path.write_text(json.dumps({"fileType": "Plan", "mission": {"plannedHomePosition": places[0], "items": items}}))
    return path


def red_centre(image):
    rows, columns = np.nonzero((image[..., 0] > 170) & (image[..., 1] < 70))
    return np.array([columns.mean(), rows.mean()])


@pytest.mark.parametrize("hilly", [False, True])
def test_a_simulated_flight_sees_a_mark_where_its_truth_and_angles_say(imagery, dem, tmp_path, hilly):
    plan = write_plan(tmp_path / "a.plan", [(200, 230, 0), (220, 130, 90)])
    options = ["--plan", plan, "--duration", 2, "--rate", 1, "--mount-pitch-deg", 25, *EXACT]
    geoloc("simulate", imagery, "-o", tmp_path / "flight", *options, *(["--dem", dem] if hilly else []))
    flight = open_flight(tmp_path / "flight")
    name, frame = list(flight.frames())[1]
    x, y = (red_centre(frame.image) - (319.5, 239.5)) / flight.camera.fx
    turn = Rotation.from_euler("ZYX", (frame.yaw_deg, frame.pitch_deg, frame.roll_deg), degrees=True)
    north, east, down = turn.apply((-y, x, 1))
    drop = frame.height_m - 3 * hilly  # the mark is 30 m east of home
    reach = np.hypot(north, east) * drop / down
    lon, lat, _ = Geod(ellps="WGS84").fwd(*flight.truth[name][::-1], np.degrees(np.arctan2(east, north)), reach)
    assert frame.height_m == pytest.approx(90, abs=0.5)
    assert Geod(ellps="WGS84").inv(lon, lat, *MARK_PLACE[::-1])[2] < 0.15


def test_a_plan_that_follows_the_terrain_needs_a_height_and_climbs_with_the_slope(imagery, dem, tmp_path):
    plan = write_plan(tmp_path / "a.plan", [(50, 200, 0), (50, 190, 60), (350, 200, 60)], frame=10)
    command = ["simulate", imagery, "--dem", dem, "--plan", plan, "-o", tmp_path / "flight", "--rate", 0.1, *EXACT]
    with pytest.raises(InputError, match="--height"):
        geoloc(*command)
    geoloc(*command, "--height", 60)
    assert open_flight(tmp_path / "flight").records[2].height_m == pytest.approx(60 + 19, abs=1)


def test_a_wing_flies_a_fixed_wing_plan_and_its_files_integrate_to_their_own_truth(imagery, tmp_path):
    home, launch, far, approach = (
        [*TO_DEGREES.transform(WEST + east, TOP - south), height]
        for east, south, height in [(200, 200, 0), (200, -200, 50), (900, -200, 80), (900, 200, 40)]
    )
    items = [
        {"type": "SimpleItem", "command": n, "frame": 3, "params": [0] * 4 + at} for n, at in [(22, launch), (16, far)]
    ]
    items += [{"type": "ComplexItem", "complexItemType": "fwLandingPattern"}]
    items[-1] |= {"landingApproachCoordinate": approach, "landCoordinate": home}
    plan = {"fileType": "Plan", "mission": {"vehicleType": 1, "plannedHomePosition": home, "items": items}}
    (tmp_path / "wing.plan").write_text(json.dumps(plan))
    options = ["--aircraft", "wing", "--plan", tmp_path / "wing.plan", "--takeoff", "--wind", 2, 3, "--imu-error", 0]
    geoloc("simulate", imagery, "-o", tmp_path / "f", "--rate", 0.5, *options, *EXACT)
    flight, geod = open_flight(tmp_path / "f"), Geod(ellps="WGS84")
    assert flight.notes == []
    assert (flight.records[0].landed, flight.records[-1].landed) == (True, True)
    assert geod.inv(*home[1::-1], *flight.truth[flight.records[-1].name][::-1])[2] < 60
    assert 25 < max(abs(record.roll_deg) for record in flight.records) < 37
    assert flight.records[15].airspeed_m_s == pytest.approx(20, abs=4)

    start, end = flight.records[0], flight.records[30]
    attitude = Rotation.from_euler("ZYX", (start.yaw_deg, start.pitch_deg, start.roll_deg), degrees=True)
    place, velocity = np.zeros(3), np.array(flight.true_velocities[start.name])
    for row in flight.imu[flight.imu[:, 0] < end.t_s]:
        half = Rotation.from_rotvec(row[1:4] / 400)
        change = ((attitude * half).apply(row[4:]) + np.array([0, 0, 9.80665])) / 200
        place, velocity, attitude = place + (velocity + change / 2) / 200, velocity + change, attitude * half * half
    lon, lat, _ = geod.fwd(
        *flight.truth[start.name][::-1], np.degrees(np.arctan2(place[1], place[0])), np.hypot(*place[:2])
    )
    assert end.t_s == 60
    assert np.hypot(geod.inv(lon, lat, *flight.truth[end.name][::-1])[2], end.height_m + place[2]) < 0.1


def test_the_imu_of_steeply_oblique_stills_raises_no_alarm(imagery, tmp_path):
    geoloc("simulate", imagery, "-o", tmp_path, "--mount-pitch-deg", 60, "--rate", 0.2, "--duration", 30)
    assert open_flight(tmp_path).notes == []


def test_scenery_that_belongs_on_the_map_is_written_with_the_flight(imagery, tmp_path):
    line = ["simulate", imagery, "-o", tmp_path, "--pattern", "line", "--rate", 0.1]
    assert "map.tif" in geoloc(*line, "--hole-m", 100)
    with rasterio.open(tmp_path / "map.tif") as raster:
        mask = raster.dataset_mask()
        assert (mask[raster.index(0, 0)], mask[raster.index(0, 70)]) == (0, 255)
    assert "map.tif" not in geoloc(*line)
    assert not (tmp_path / "map.tif").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--aircraft", "wing", "--hover-s", 5], "cannot hover"),
        (["--carry-m", 30], "need --takeoff"),
        (["--power-off"], "needs --carry-m"),
        (["--slew-deg", 20], "needs --gimbal"),
        (["--airframe-imu"], "needs --gimbal"),
        (["--dead-camera", "--fault-at-s", 0], "a later fault"),
        (["--pattern", "line", "--stops", 1, "--takeoff"], "fewer --stops"),
        (["--pattern", "line", "--aircraft", "wing", "--takeoff"], "too short for a wing"),
    ],
)
def test_options_that_cannot_go_together_get_one_line(imagery, tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        geoloc("simulate", imagery, "-o", tmp_path / "flight", *options)
    assert not (tmp_path / "flight").exists()


def test_a_plan_of_another_place_is_refused(imagery, tmp_path):
    plan = write_plan(tmp_path / "a.plan", [(9000, 0, 0), (9100, 0, 50)])
    with pytest.raises(InputError, match="lies on the imagery"):
        geoloc("simulate", imagery, "--plan", plan, "-o", tmp_path / "flight")


def test_simulating_again_replaces_the_whole_earlier_flight(imagery, tmp_path):
    for duration in (0.5, 0.2):
        geoloc("simulate", imagery, "-o", tmp_path, "--duration", duration)
    assert len(list((tmp_path / "frames").iterdir())) == len(open_flight(tmp_path).records) == 2


@pytest.mark.parametrize("command", ["simulate", "world", "demo"])
def test_a_folder_of_the_users_own_is_never_written_into(imagery, tmp_path, command):
    (tmp_path / "frames.csv").write_text("a real flight")
    with pytest.raises(InputError, match="already holds"):
        geoloc(command, *([] if command == "demo" else [imagery]), "-o", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a real flight"]


@pytest.mark.parametrize("option", [("--speed", 0), ("--cloud", 2), ("--height", "nan")])
def test_an_impossible_option_is_named(imagery, tmp_path, option):
    with pytest.raises(InputError, match=option[0]):
        geoloc("simulate", imagery, "-o", tmp_path, *option)


def test_the_manual_names_every_option_of_simulate():
    section = (Path(__file__).parents[2] / "docs/simulation.md").read_text().split("## Rehearse")[1].split("\n## ")[0]
    options = {name.replace("_", "-") for part in vars(Rehearsal()).values() for name in type(part).model_fields}
    assert set(re.findall(r"`--([a-z-]+)`", section)) == options | {"dem", "crs", "map-imagery"}


def test_the_demo_refuses_the_folder_of_the_default_map():
    with pytest.raises(InputError, match="your own map"):
        geoloc("demo", "-o", data_home())


def test_the_demo_finds_itself_in_winter_and_leaves_the_default_map_alone(tmp_path):
    said = geoloc("demo", "-o", tmp_path, "--duration", 8)
    with (tmp_path / "fixes.csv").open() as fixes, (tmp_path / "flight/truth.csv").open() as truth:
        pairs = list(zip(csv.DictReader(fixes), csv.DictReader(truth), strict=True))[20:]
    ends = np.array([[float(row[name] or "nan") for row in pair for name in ("lon", "lat")] for pair in pairs])
    assert Geod(ellps="WGS84").inv(*ends.T)[2].max() < 5
    assert said.splitlines()[-1] == f"Report: {tmp_path / 'report.html'}"
    assert (tmp_path / "report.html").is_file()
    assert not (data_home() / "map").exists()


@pytest.fixture(scope="module")
def world(imagery, dem, tmp_path_factory):
    """Its origin is 30 m west of the mark. The finest tiles are left out, for speed."""
    folder = tmp_path_factory.mktemp("world")
    lon, lat, _ = Geod(ellps="WGS84").fwd(*MARK_PLACE[::-1], 270, 30)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gazebo, "_FINEST_M", 0.3)
        geoloc("world", imagery, "--dem", dem, "-o", folder, "--start", f"{lat},{lon}")
    return folder, (lat, lon)


def test_a_world_puts_the_mark_due_east_of_its_origin_and_up_the_slope(world):
    folder, start = world
    sdf = ElementTree.parse(folder / "world.sdf")
    origin = [float(sdf.findtext(f".//{name}")) for name in ("latitude_deg", "longitude_deg", "elevation")]
    assert origin[:2] == pytest.approx(start, abs=1e-8)
    assert origin[2] == pytest.approx(320, abs=0.05)
    seen, area = [], 0
    for visual in sdf.iter("visual"):
        texture = cv2.imread(str(folder / visual.findtext(".//albedo_map")))[..., ::-1]
        lines = [line.split() for line in (folder / visual.findtext(".//uri")).read_text().splitlines()]
        corners, uv = (np.array([line[1:] for line in lines if line[0] == kind], float) for kind in ("v", "vt"))
        heights = corners[:, 2].reshape(19, 19)
        assert (heights[0, 1:-1] < heights[1, 1:-1] - 1).all()  # its skirt
        corners, uv = (points.reshape(19, 19, -1)[1:-1, 1:-1].reshape(17 * 17, -1) for points in (corners, uv))
        area += np.linalg.norm(corners[16, :2] - corners[0, :2]) ** 2
        if (texture[..., 0] > 200).sum() > 100:
            u, v = (red_centre(texture) + 0.5) / len(texture)
            plane = np.linalg.lstsq(np.column_stack([uv, np.ones(len(uv))]), corners, rcond=None)[0]
            seen.append(np.array([u, 1 - v, 1]) @ plane)
    assert seen == [pytest.approx((30, 0, 3), abs=0.15)]
    assert area == pytest.approx((3 * 480) ** 2, 0.01)  # the tiles neither overlap nor leave holes


def test_a_start_outside_the_imagery_is_refused(imagery, tmp_path):
    with pytest.raises(InputError, match="outside the imagery"):
        geoloc("world", imagery, "-o", tmp_path, "--start", "47,8")


def test_sitl_starts_at_the_worlds_origin_with_our_parameters_and_no_receiver(world, tmp_path):
    px4, airframe = tmp_path / "px4", '<sensor name="a" type="imu"></sensor><sensor name="b" type="navsat">\n</sensor>'
    with pytest.raises(InputError, match="make px4_sitl"):
        prepare(px4, world[0], tmp_path)
    files = {
        "build/px4_sitl_default/bin/px4": "",
        "Tools/simulation/gz/models/x500_mono_cam_down/model.sdf": "",
        "Tools/simulation/gz/models/x500_base/model.sdf": airframe,
        "Tools/simulation/gz/models/mono_cam/model.sdf": '<sensor name="imager" type="camera"><clip>\n</clip>',
    }
    for name, text in files.items():
        (px4 / name).parent.mkdir(parents=True)
        (px4 / name).write_text(text)
    with pytest.raises(InputError, match="geoloc world"):
        prepare(px4, px4, tmp_path)
    setup = prepare(px4, world[0], tmp_path)
    found_first = setup.environment["GZ_SIM_RESOURCE_PATH"].split(":")[0]
    assert (tmp_path / found_first / "x500_base/model.sdf").read_text() == '<sensor name="a" type="imu"></sensor>'
    assert "<near>0.03</near>" in (tmp_path / found_first / "mono_cam/model.sdf").read_text()
    assert (px4 / "Tools/simulation/gz/models/x500_base/model.sdf").read_text() == airframe
    assert tuple(map(float, setup.start.split(","))) == pytest.approx(world[1], abs=1e-8)
    assert setup.camera == "/world/geoloc/model/x500_mono_cam_down_0/link/camera_link/sensor/imager"
    assert setup.environment["PX4_PARAM_MAV_USEHILGPS"] == "1"
