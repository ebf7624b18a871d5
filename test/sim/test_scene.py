import cv2
import numpy as np
import pytest
import rasterio
import rasterio.warp
from rasterio.transform import from_origin

from geoloc_ros.errors import InputError
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LocalFrame, moved
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.imagery import open_imagery
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.render import Renderer
from geoloc_ros.sim.scene import Scene
from geoloc_ros.sim.scenery import Scenery

FRAME = LocalFrame(47.0, 8.0)
CAMERA = Camera(640, 480, 500, 500, 319.5, 239.5)
NO_PADS = np.zeros((0, 2))
LAND = cv2.resize(np.random.default_rng(0).integers(60, 200, (100, 100, 3), np.uint8), (1000, 1000))


def land(gsd_m=1.0, **more):
    """A square kilometre."""
    return Ground.of_picture(cv2.resize(LAND, None, fx=1 / gsd_m, fy=1 / gsd_m), FRAME, gsd_m, **more)


def scene(ground, centre=(0, 0), pads=NO_PADS, seed=1, **scenery):
    return Scene(ground, Scenery(**scenery), np.array(centre), np.array(pads), seed)


def look(ground, north, east, height_m, t_s=0.0):
    return Renderer(ground, CAMERA).view([(np.array([north, east, -height_m], float), np.eye(3))], t_s=t_s).image


def written(made, mapped, folder):
    made.write_map(folder / "map.tif", mapped)
    with rasterio.open(folder / "map.tif") as raster:
        return raster.read().transpose(1, 2, 0), raster.dataset_mask() > 0


def write_model(path, heights, frame=FRAME):
    place = {"crs": frame.crs, "transform": from_origin(-len(heights) / 4, len(heights) / 4, 0.5, 0.5)}
    with rasterio.open(path, "w", "GTiff", *heights.shape, 1, dtype=heights.dtype, **place) as raster:
        raster.write(heights, 1)
    return path


def middle(mask):
    return np.argwhere(mask).mean(0)[::-1]


@pytest.fixture
def tower(tmp_path):
    """On ground at 300 m, a roof 20 m up and 30 to 50 m east. Its middle is red, and the ground behind it blue."""
    picture, heights = np.zeros((400, 400, 3), np.uint8), np.full((400, 400), 300, np.float32)
    heights[180:220, 260:300], picture[196:204, 276:284, 0], picture[196:204, 306:316, 2] = 320, 250, 250
    return Ground.of_picture(picture, FRAME, 0.5), write_model(tmp_path / "dsm.tif", heights)


def test_a_roof_shows_parallax_and_hides_the_ground_behind_it(tower):
    ground = scene(tower[0], surface=tower[1]).ground
    image = look(ground, 0, 0, 400)
    assert middle(image[..., 0] > 125) == pytest.approx((319.5 + 500 * 40 / 80, 239.5), abs=0.5)
    assert not (image[..., 2] > 125).any()
    from_behind = look(ground, 0, 80, 400)[:, :320, 2] > 125
    assert middle(from_behind) == pytest.approx((319.5 - 5 * 24.5, 239.5), abs=0.5)


def test_a_surface_model_gives_the_top_and_the_bare_earth(tower):
    made, places = scene(tower[0], surface=tower[1]), np.array([(0, 40.0), (0, 0), (900, 900)])
    assert made.ground.top_m(places) == pytest.approx([320, 300, 300], abs=0.01)
    assert made.ground.terrain.elevation(places) == pytest.approx([300] * 3, abs=0.01)
    assert not made.changes_map


@pytest.mark.parametrize("seed", [1, 2])
def test_a_roof_leans_in_the_map_by_its_height_times_the_tangent(tower, tmp_path, seed):
    rgb, _ = written(scene(tower[0], seed=seed, surface=tower[1], lean_deg=40), tower[0], tmp_path)
    assert np.linalg.norm(middle(rgb[..., 0] > 125) - (279.5, 199.5)) * 0.5 == pytest.approx(16.8, abs=0.3)


@pytest.mark.parametrize("fault", ["text", "missing", "picture", "elsewhere", "empty"])
def test_a_bad_surface_file_is_refused_in_one_line(tmp_path, fault):
    path = tmp_path / "dsm.tif"
    if fault == "text":
        path.write_text("heights")
    elif fault != "missing":
        heights = np.full((50, 50), -9999.0 if fault == "empty" else 9, np.uint8 if fault == "picture" else np.float32)
        write_model(path, heights, LocalFrame(47.5, 8.0) if fault == "elsewhere" else FRAME)
    with pytest.raises(InputError, match=r"dsm\.tif") as refusal:
        scene(land(5), surface=path)
    assert "\n" not in str(refusal.value)
    assert "--dem" not in str(refusal.value)


@pytest.mark.parametrize(
    ("gsd_m", "kind", "share"), [(1, "trees", 0.1), (5, "trees", 0.5), (1, "buildings", 0.1), (5, "buildings", 0.4)]
)
def test_generated_things_cover_their_share_and_leave_the_pads_clear(gsd_m, kind, share):
    rng, pads = np.random.default_rng(0), np.array([(100, 50), (-12, 12), (-300, 200)])
    ground = scene(land(gsd_m), pads=pads, **{kind: share}).ground
    tops = ground.top_m(rng.uniform(-500, 500, (20_000, 2)))
    assert (tops > 1).mean() == pytest.approx(share, rel=0.15)
    assert 20 < tops.max() <= 25
    assert not ground.top_m((pads[:, None] + rng.uniform(-10, 10, (500, 2))).reshape(-1, 2)).any()


def test_trees_stand_where_the_imagery_is_dark_and_green():
    picture = np.full((500, 500, 3), 170, np.uint8)
    picture[:, :150] = 50, 80, 40
    ground = scene(Ground.of_picture(picture, FRAME, 1.0), trees=0.2).ground
    places = np.random.default_rng(0).uniform(-250, 250, (5000, 2))
    assert (places[ground.top_m(places) > 1, 1] < -90).mean() > 0.95


def test_the_map_shows_things_where_they_stand_though_it_is_on_another_frame(tmp_path):
    white = np.full((800, 800, 3), 255, np.uint8)
    made = scene(Ground.of_picture(white, FRAME, 0.5), trees=0.1)
    other = LocalFrame(*moved(47.0, 8.0, 30, -20))
    rgb, _ = written(made, Ground.of_picture(white, other, 0.5), tmp_path)
    pixels = np.random.default_rng(0).integers(0, 800, (20_000, 2))
    tall = made.ground.top_m(np.column_stack([30 + 199.75 - pixels[:, 0] / 2, -20 - 199.75 + pixels[:, 1] / 2])) > 8
    _, green, blue = rgb[pixels[:, 0], pixels[:, 1]].T
    assert (green > blue)[tall].mean() > 0.98
    assert (green > blue)[~tall].mean() < 0.05


def test_a_hole_and_the_imagerys_own_mask_are_masked_in_a_map_that_opens(tmp_path):
    valid = np.ones((1000, 1000), bool)
    valid[:100] = False
    made = scene(land(), centre=(100, -200), hole_m=80)
    rgb, mask = written(made, land(mask=valid), tmp_path)
    expected = valid.copy()
    expected[360:440, 260:340] = False
    assert made.changes_map
    assert np.array_equal(mask, expected)
    assert np.array_equal(rgb[mask], LAND[mask])
    assert open_imagery([tmp_path / "map.tif"]).area_m2 == pytest.approx(expected.sum(), rel=0.01)


def test_a_twin_copies_another_place_with_its_trees_in_flight_and_not_in_the_map(tmp_path):
    made, plain = scene(land(), (50, 20), twin_m=240, trees=0.2), scene(land(), trees=0.2)
    north, east = made.twin_from + np.array([50, 20])
    assert 240 <= np.linalg.norm(made.twin_from) <= 520
    assert np.abs(look(made.ground, 50, 20, 100) - look(plain.ground, north, east, 100).astype(int)).mean() < 1.5
    assert np.array_equal(written(made, land(), tmp_path)[0], written(plain, land(), tmp_path)[0])


@pytest.mark.parametrize("gsd_m", [0.5, 5])
@pytest.mark.parametrize(("kind", "step", "height_m"), [("panels_m", (8, 0), 2.6), ("orchard_m", (6, 8), 6)])
def test_rows_repeat_in_true_metres(gsd_m, kind, step, height_m):
    ground = scene(land(gsd_m), **{kind: 400}).ground
    here, along, between = (look(ground, *np.multiply(step, share), 100)[..., 1].ravel() for share in (0, 3, 0.5))
    assert np.corrcoef(here, along)[0, 1] > 0.95
    assert np.corrcoef(here, between)[0, 1] < 0.3
    assert ground.top_m(np.random.default_rng(0).uniform(-50, 50, (3000, 2))).max() == pytest.approx(height_m, abs=0.4)


def test_waves_travel_with_the_current_and_the_shore_stays(tmp_path):
    made = scene(land(), centre=(0, -100), water_m=200, current=(1, -2))
    first, second = (look(made.ground, 0, 0, 100, t_s) for t_s in (0, 2))
    assert np.abs(first[20:, 30:310] - second[10:-10, 10:290].astype(int)).max() <= 1
    assert first[:, :310].std((0, 1)).min() > 8
    assert np.array_equal(first[:, 322:], second[:, 322:])
    changed = (written(made, land(), tmp_path)[0] != LAND).any(2)
    assert changed.sum() == pytest.approx(200**2, rel=0.01)
    assert middle(changed) == pytest.approx((399.5, 499.5), abs=0.1)


def test_the_waves_in_flight_are_nowhere_on_the_map(tmp_path):
    made = scene(land(), water_m=600)
    made.write_map(tmp_path / "map.tif", land())
    with rasterio.open(tmp_path / "map.tif") as raster:
        mapped, gsd_m = raster.read(2), raster.res[0]
    seen = Renderer(made.ground, Camera(64, 64, 100 / gsd_m, 100 / gsd_m, 31.5, 31.5))(
        np.array([0, 0, -100]), np.eye(3)
    )
    assert cv2.matchTemplate(mapped, seen[..., 1].copy(), cv2.TM_CCOEFF_NORMED).max() < 0.45


def test_a_pad_in_the_water_is_an_island():
    bare, flooded = (look(scene(land(), pads=[(20, -30)], water_m=side).ground, 0, 0, 100) for side in (0, 400))
    dry = (bare == flooded).all(2)
    assert dry.sum() == pytest.approx(np.pi * (15 * 5) ** 2, rel=0.03)
    assert middle(dry) == pytest.approx((319.5 - 150, 239.5 - 100), abs=1.5)


def test_a_view_does_not_depend_on_those_before_it():
    fresh, used = (scene(land(), trees=0.2, buildings=0.1).ground for _ in range(2))
    for place in ((3, 5, 100), (200, 0, 300), (-8, 2, 104)):
        look(used, *place)
    assert np.array_equal(look(fresh, 0, 0, 100), look(used, 0, 0, 100))


def test_a_scene_on_100_square_kilometres_reads_only_samples_and_what_is_seen():
    asked_m2 = []

    def read(grid):
        asked_m2.append(grid.rows * grid.columns * grid.gsd_m**2)
        return np.full((*grid.shape, 3), 90, np.uint8), np.ones(grid.shape, bool)

    image = look(scene(Ground(FRAME, Grid.around(0, 0, 0.3, 33_000, 33_000), read), trees=0.3).ground, 0, 0, 100)
    assert image.std() > 10
    assert sum(asked_m2) < 25e6


def test_no_scenery_changes_nothing():
    ground = land()
    made = scene(ground)
    assert made.ground is ground
    assert not made.changes_map


def test_a_real_villages_trees_and_roofs_stand_above_its_hill(data):
    flown = Ground.of(open_imagery([data / "maps/hamlet.tif"]))
    ground = scene(flown, surface=data / "maps/hamlet-dsm.tif").ground
    places = np.random.default_rng(0).uniform(-80, 80, (2000, 2))
    with rasterio.open(data / "maps/hamlet-dsm.tif") as model:
        points = zip(*rasterio.warp.transform(flown.frame.crs, model.crs, places[:, 1], places[:, 0]), strict=True)
        expected = np.ravel(list(model.sample(points)))
    assert np.median(np.abs(ground.top_m(places) - expected)) < 0.1
    above = expected - ground.terrain.elevation(places)
    assert np.median(above) < 2 < 5 < np.quantile(above, 0.95)
