import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp, Resampling

from geoloc_ros.errors import InputError
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.imagery import open_imagery
from geoloc_ros.maps.scale import plan_grid

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning", "ignore:Use `@` matmul")
MIDDLE = Grid.around(0.3, -0.2, 0.5, 200, 200)


def whole(path):
    imagery = open_imagery([path])
    return imagery.read(imagery.grid(imagery.gsd_m))


@pytest.mark.parametrize(
    ("crs", "lat", "lon"),
    [
        ("EPSG:32632", 47.4, 11.9),
        ("EPSG:4326", 60.4, 22.5),
        ("EPSG:3857", -33.7, -70.6),
        ("EPSG:2992", 44.05, -123.07),  # feet
        ("EPSG:2056", 46.9, 7.4),  # another datum
        ("EPSG:3031", -77.8, 166.7),  # north is nearly down
        ("EPSG:4326", -16.8, 179.9999),
        ("EPSG:3857", -16.8, 179.9999),
        ("EPSG:32760", -16.8, -179.9999),
    ],
)
def test_any_coordinate_system_lands_within_a_tenth_of_a_pixel(ground, tmp_path, crs, lat, lon):
    there = type(ground)(lat, lon)
    imagery = open_imagery([there.save(tmp_path / "a.tif", crs)])
    assert imagery.gsd_m == pytest.approx(0.5, rel=0.03)
    assert there.offset_px(imagery, MIDDLE) < 0.1


@pytest.mark.parametrize("gsd_m", [0.3, 0.9, 1.7, 3.1, 10.3])
def test_any_scale_is_exact_even_with_careless_overviews(ground, orthophoto, tmp_path, gsd_m):
    rasterio.shutil.copy(orthophoto, tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif", "r+") as file:
        file.build_overviews([2, 4, 8], Resampling.nearest)
    grid = Grid.around(-20, 20, gsd_m, 40, 40)
    assert ground.offset_px(open_imagery([tmp_path / "a.tif"]), grid, fine=int(gsd_m * 2) + 1) < 0.1


def test_detail_too_fine_for_the_grid_does_not_alias(ground, tmp_path):
    rgb, place = ground.picture()
    rgb[:] = (128 + 100 * np.sin(np.arange(320) * 2.6))[:, None]
    rgb, _ = open_imagery([ground.write(tmp_path / "a.tif", rgb, **place)]).read(Grid.around(0, 0, 1.2, 80, 80))
    assert rgb.std() < 5


def cog(ground, folder):
    return ground.save(folder / "a.tif", driver="COG", compress="JPEG")


def jpeg_2000(ground, folder):
    return ground.save(folder / "a.jp2", driver="JP2OpenJPEG", quality=60)


def vrt_beside_its_raster(ground, folder):
    rasterio.shutil.copy(ground.save(folder / "a.tif"), folder / "a.vrt", driver="VRT")
    return folder


def mbtiles(ground, folder):
    rasterio.shutil.copy(ground.save(folder / "a.tif", "EPSG:3857"), folder / "a.mbtiles", driver="MBTiles")
    return folder / "a.mbtiles"


def quarters(ground, folder):
    rgb, place = ground.picture()
    for top, left in np.ndindex(2, 2):
        transform = place["transform"] * Affine.translation(160 * left, 160 * top)
        part = rgb[160 * top :, 160 * left :][:160, :160]
        ground.write(folder / f"row {top}" / f"é {left}.TIF", part, crs=place["crs"], transform=transform)
    (folder / "._0.tif").write_bytes(b"what macOS leaves on a memory stick")
    return folder


def xyz(ground, folder):
    return ground.save_tiles(folder)


def tms(ground, folder):
    return ground.save_tiles(folder, lambda x, y: f"18/{x}/{2**18 - 1 - y}.png")


def zyx(ground, folder):
    return ground.save_tiles(folder, lambda x, y: f"18/{y}/{x}.jpg")


def wildnav(ground, folder, row=lambda cells: ",  ".join(cells)):
    rgb, place = ground.picture("EPSG:4326")
    lines = [row(["Filename", "Top_left_lat", "Top_left_lon", "Bottom_right_lat", "Bottom_right_long"])]
    for half in range(2):
        cv2.imwrite(str(folder / f"sat_{half}.png"), rgb[:, 160 * half :][:, :160, ::-1])
        (west, north), (east, south) = (place["transform"] * at for at in [(160 * half, 0), (160 * half + 160, 320)])
        lines.append(row([f'"sat_{half}.png"', *map(str, (north, west, south, east))]))
    (folder / "map.csv").write_text("\n".join(lines))
    return folder


def wildnav_from_a_spreadsheet(ground, folder):
    wildnav(ground, folder, lambda cells: ";".join([cells[0], *(cell.replace(".", ",") for cell in cells[1:])]) + "\r")
    return folder / "map.csv"


def control_points(ground, folder):
    rgb, place = ground.picture()
    points = [GroundControlPoint(y, x, *place["transform"] * (x, y)) for x in (0, 320) for y in (0, 320)]
    return ground.write(folder / "a.tif", rgb, gcps=points, crs=place["crs"])


def rotated(ground, folder):
    transform = ground.transform("EPSG:32632") * Affine.rotation(30, (160, 160))
    rgb = ground.render("EPSG:32632", transform, (320, 320))
    return ground.write(folder / "a.tif", rgb, crs="EPSG:32632", transform=transform)


def grey(ground, folder):
    rgb, place = ground.picture()
    return ground.write(folder / "a.tif", rgb[..., 1], **place)


def twelve_of_sixteen_bits(ground, folder):
    rgb, place = ground.picture()
    return ground.write(folder / "a.tif", rgb.astype(np.uint16) * 16, **place)


def reflectance(ground, folder):
    rgb, place = ground.picture()
    values = rgb / np.float32(800)
    values[:5] = np.nan
    return ground.write(folder / "a.tif", values, **place)


def infrared_marked_as_alpha(ground, folder):
    rgb, place = ground.picture()
    return ground.write(folder / "a.tif", np.dstack([rgb, rgb[..., 0]]), photometric="RGB", alpha="YES", **place)


def paletted(ground, folder):
    rgb, place = ground.picture()
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    with rasterio.open(ground.write(folder / "a.tif", order[rgb[..., 1]], **place), "r+") as file:
        file.write_colormap(1, {int(index): (level, level, level, 255) for level, index in enumerate(order)})
    return folder / "a.tif"


def very_dark(ground, folder):
    rgb, place = ground.picture()
    return ground.write(folder / "a.tif", rgb // 6, **place)


FORMATS = [cog, jpeg_2000, vrt_beside_its_raster, mbtiles, quarters, xyz, tms, zyx, wildnav, wildnav_from_a_spreadsheet]
KINDS = [
    control_points,
    rotated,
    grey,
    twelve_of_sixteen_bits,
    reflectance,
    infrared_marked_as_alpha,
    paletted,
    very_dark,
]


@pytest.mark.parametrize("save", FORMATS + KINDS)
def test_each_format_and_kind_of_pixel_shows_the_same_ground(ground, tmp_path, save):
    imagery = open_imagery([save(ground, tmp_path)])
    assert ground.offset_px(imagery, MIDDLE) < 0.1
    rgb, _ = imagery.read(MIDDLE)
    assert 70 < rgb.mean() < 170
    assert rgb.std() > 12


def test_tiles_join_across_the_antimeridian_and_shrink_exactly(ground, tmp_path):
    fiji = type(ground)(-16.8, 179.99999)
    imagery = open_imagery([fiji.save_tiles(tmp_path, reach=(-1, 0, 1, 2))])
    assert fiji.offset_px(imagery, MIDDLE) < 0.1
    assert fiji.offset_px(imagery, Grid.around(0, 0, 13, 32, 32), fine=16) < 0.1


def test_rasters_meet_with_no_seam_and_keep_their_colours(ground, tmp_path):
    imagery = open_imagery([quarters(ground, tmp_path)])
    assert np.abs(imagery.read(MIDDLE)[0] - ground.truth(imagery.frame, MIDDLE)).max() < 8


def test_bands_are_taken_by_their_names(ground, tmp_path):
    rgb, place = ground.picture()
    with rasterio.open(
        ground.write(tmp_path / "a.tif", rgb[..., ::-1], photometric="MINISBLACK", **place), "r+"
    ) as file:
        file.colorinterp = [ColorInterp.blue, ColorInterp.green, ColorInterp.red]
    assert np.array_equal(whole(tmp_path / "a.tif")[0], whole(ground.save(tmp_path / "b.tif"))[0])


def test_a_world_file_needs_a_coordinate_system(ground, tmp_path):
    rgb, place = ground.picture()
    cv2.imwrite(str(tmp_path / "a.jpg"), rgb[..., ::-1])
    with pytest.raises(InputError, match="no georeference"):
        open_imagery([tmp_path / "a.jpg"], "EPSG:32632")
    a, b, c, d, e, f = (place["transform"] * Affine.translation(0.5, 0.5))[:6]
    (tmp_path / "a.jgw").write_text("\r\n".join(map(str, (a, d, b, e, c, f))))
    assert ground.offset_px(open_imagery([tmp_path / "a.jpg"], "epsg:32632"), MIDDLE) < 0.1
    for crs, message in [(None, "--crs"), ("UTM?", "not a coordinate system"), ("EPSG:4326", "impossible")]:
        with pytest.raises(InputError, match=message):
            open_imagery([tmp_path / "a.jpg"], crs)


@pytest.mark.parametrize("blank", ["alpha", "nodata", (0, 0, 0), (255, 255, 255), (212, 230, 206)])
def test_a_blank_wedge_is_masked_and_a_white_roof_is_not(ground, tmp_path, blank):
    rgb, place = ground.picture(ground.plane)
    wedge = np.add.outer(np.arange(320) * 4, np.arange(320)) < 240
    rgb[150:190, 150:190] = 255
    rgb[200:210, 200:210, 0] = 0
    rgb[wedge] = blank if isinstance(blank, tuple) else 0
    if blank == "alpha":
        rgb, place = np.dstack([rgb, ~wedge * np.uint8(255)]), {**place, "photometric": "RGB", "alpha": "YES"}
    _, mask = whole(ground.write(tmp_path / "a.tif", rgb, nodata=0 if blank == "nodata" else None, **place))
    assert not mask[:320, :320][wedge].any()
    assert mask[70:315, 5:315].all()


@pytest.mark.parametrize(
    ("side_px", "gsd_m", "message"),
    [(100, 3, "too coarse .* --height 150 or more"), (150, 0.5, "7. m across, smaller than one view")],
)
def test_imagery_that_cannot_serve_is_refused_with_the_way_out(ground, tmp_path, side_px, gsd_m, message):
    with pytest.raises(InputError, match=message):
        plan_grid(open_imagery([ground.save(tmp_path / "a.tif", side_px=side_px, gsd_m=gsd_m)]), 100)


@pytest.mark.parametrize(
    ("crs", "transform", "message"),
    [
        ("EPSG:4326", Affine(0.5, 0, 462000, 0, -0.5, 5250000), "impossible"),
        ("EPSG:32632", Affine(5e-6, 0, 8.5, 0, -5e-6, 47.4), "impossible"),
        ("EPSG:2056", Affine(0.5, 0, 462000, 0, -0.5, 5250000), "impossible"),
        ("+proj=utm +zone=32 +ellps=bessel", Affine(0.5, 0, 462000, 0, -0.5, 5250000), "not tied to WGS84"),
        ('LOCAL_CS["site",UNIT["metre",1]]', Affine(0.5, 0, 0, 0, -0.5, 0), "not tied to WGS84"),
    ],
)
def test_coordinates_that_cannot_be_placed_are_refused(ground, tmp_path, crs, transform, message):
    with pytest.raises(InputError, match=message):
        open_imagery([ground.write(tmp_path / "a.tif", ground.picture()[0], crs=crs, transform=transform)])


@pytest.mark.parametrize("kind", [np.float32, np.int16, np.uint16])
def test_an_elevation_model_is_not_taken_for_imagery(ground, tmp_path, kind):
    rgb, place = ground.picture()
    heights = (400 + 4 * cv2.GaussianBlur(np.float32(rgb[..., 1]), None, 20)).astype(kind)
    with pytest.raises(InputError, match=r"is an elevation model.*--dem"):
        open_imagery([ground.write(tmp_path / "a.tif", heights, **place)])


@pytest.mark.parametrize(("side_px", "message"), [(300_000, "limit is 100 km"), (190_000, "limit is 8 billion")])
def test_imagery_past_a_limit_is_refused_unread(tmp_path, side_px, message):
    (tmp_path / "a.vrt").write_text(
        f'<VRTDataset rasterXSize="{side_px}" rasterYSize="{side_px}"><SRS>EPSG:32632</SRS>'
        '<GeoTransform>450000,0.5,0,5250000,0,-0.5</GeoTransform><VRTRasterBand dataType="Byte" band="1">'
        "<SimpleSource><SourceFilename>absent.tif</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )
    with pytest.raises(InputError, match=message):
        plan_grid(open_imagery([tmp_path / "a.vrt"]), 100)


@pytest.mark.parametrize("save", [cog, jpeg_2000, grey, xyz, wildnav])
def test_a_file_cut_short_is_named(ground, tmp_path, save):
    path = save(ground, tmp_path)
    victim = max(path.rglob("*.png")) if path.is_dir() else path
    victim.write_bytes(victim.read_bytes()[: victim.stat().st_size // 2])
    with pytest.raises(InputError, match=rf"{victim.name} is damaged"):
        whole(path)


def test_what_is_ambiguous_or_absent_is_refused(ground, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "map.csv").write_text(
        "Filename,Top_left_lat,Top_left_lon,Bottom_right_lat,Bottom_right_long\na.png,1,2,3,4\n"
    )
    for path, crs, message in [
        (tmp_path / "absent.tif", None, "There is no file"),
        (tmp_path / "empty", None, "holds no rasters"),
        (tmp_path / "map.csv", None, "line 2: .* north-west corner"),
        (ground.save_tiles(tmp_path / "one", reach=(0,)), None, "XYZ, TMS or z/y/x"),
        (ground.save(tmp_path / "a.tif"), "EPSG:32633", "Leave --crs out"),
    ]:
        with pytest.raises(InputError, match=message):
            open_imagery([path], crs)


@pytest.mark.parametrize(("name", "row", "column"), [("birgisch", 3837, 100), ("landquart", 40, 6000)])
def test_the_wedges_of_real_mosaics_are_masked(data, name, row, column):
    imagery = open_imagery([data / "maps" / f"{name}.tif"])
    north, east = imagery.sources[0].place.to_ground(np.array([column, row]), imagery.frame)
    assert not imagery.read(Grid.around(north, east, 0.5, 2, 40))[1].any()
    assert imagery.read(Grid.around(0, 0, 0.5, 400, 400))[1].all()
