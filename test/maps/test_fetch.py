"""Against a server of our own on loopback. No test contacts a provider."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import cv2
import numpy as np
import pytest
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from geoloc_ros.cli.maps import app
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.build import build_map
from geoloc_ros.maps.fetch import client, presets
from geoloc_ros.maps.fetch.region import Region
from geoloc_ros.maps.fetch.services import levels
from geoloc_ros.maps.imagery import open_imagery
from geoloc_ros.maps.map import Map

KEY = "made-up-key"
XYZ = "/xyz/{z}/{x}/{y}.png"
CIRCLE = ("--centre", "47.4, 8.5", "--radius", "60")

# A system's name, its top left corner as the standard orders it and as (x, y), a pixel in its units, and metres in one.
MATRICES = {
    "swiss": ("EPSG:2056", "2420000 1350000", (2420000, 1350000), 0.5, 1),
    "degrees": ("EPSG:4326", "90 -180", (-180, 90), 180 / 2**25, 111319.49079327358),
}


def wmts_capabilities(name, resource=""):
    crs, corner, _, pixel, unit_m = MATRICES[name]
    matrices = "".join(
        f"<TileMatrix><ows:Identifier>m:{zoom}</ows:Identifier><TopLeftCorner>{corner}</TopLeftCorner>"
        f"<ScaleDenominator>{pixel * unit_m * 2**zoom / 0.00028}</ScaleDenominator><TileWidth>256</TileWidth>"
        "<TileHeight>256</TileHeight><MatrixWidth>999999</MatrixWidth><MatrixHeight>999999</MatrixHeight></TileMatrix>"
        for zoom in (2, 1, 0)
    )
    return f"""<Capabilities xmlns="http://www.opengis.net/wmts/1.0" xmlns:ows="http://www.opengis.net/ows/1.1">
    <Contents><Layer><ows:Identifier>roads</ows:Identifier></Layer>
    <Layer><ows:Identifier>ortho</ows:Identifier><Format>image/png</Format>{resource}
      <Style isDefault="true"><ows:Identifier>plain</ows:Identifier></Style>
      <Dimension><ows:Identifier>Time</ows:Identifier><Default>current</Default></Dimension>
      <TileMatrixSetLink><TileMatrixSet>{name}</TileMatrixSet></TileMatrixSetLink></Layer>
    <TileMatrixSet><ows:Identifier>{name}</ows:Identifier>
      <ows:SupportedCRS>urn:ogc:def:crs:{crs.replace(":", "::")}</ows:SupportedCRS>{matrices}</TileMatrixSet>
    </Contents></Capabilities>"""


def wms_capabilities(version, crs):
    tag = "CRS" if version == "1.3.0" else "SRS"
    return f"""<WMS_Capabilities version="{version}"><Capability>
    <Request><GetMap><Format>image/gif</Format><Format>image/png</Format></GetMap></Request>
    <Layer><{tag}>{crs}</{tag}><Layer><Name>ortho</Name></Layer></Layer></Capability></WMS_Capabilities>"""


def answer(ground, base, path, query):
    """An RGB image or a document."""
    kind, *parts = path.removesuffix(".png").strip("/").split("/")
    if kind in ("xyz", "tms"):
        zoom, x, y = map(int, parts)
        return ground.tile(zoom, x, y if kind == "xyz" else 2**zoom - 1 - y)
    if kind == "terrarium":
        return np.full((256, 256, 3), (129, 176, 128), np.uint8)  # 129 * 256 + 176 + 128 / 256 - 32768 = 432.5
    if kind == "wms":
        version, crs = parts
        if query["REQUEST"] == "GetCapabilities":
            return wms_capabilities(version, crs)
        assert (query["CRS" if version == "1.3.0" else "SRS"], query["FORMAT"]) == (crs, "image/png")
        box, side = [float(number) for number in query["BBOX"].split(",")], int(query["WIDTH"])
        left, bottom, right, top = np.take(box, [1, 0, 3, 2]) if parts == ["1.3.0", "EPSG:4326"] else box
        return ground.render(crs, Affine((right - left) / side, 0, left, 0, (bottom - top) / side, top), (side, side))
    if query.get("REQUEST") == "GetCapabilities":
        template = f"{base}/rest/{{TileMatrixSet}}/{{Style}}/{{Time}}/{{TileMatrix}}/{{TileRow}}/{{TileCol}}.png"
        resource = f'<ResourceURL format="image/png" resourceType="tile" template="{template}"/>'
        return wmts_capabilities(parts[0], resource if parts[1:] else "")
    names = ("TILEMATRIXSET", "STYLE", "TIME", "TILEMATRIX", "TILEROW", "TILECOL")
    name, *asked, row, column = parts if kind == "rest" else map(query.get, names)
    assert asked == ["plain", "current", "m:0"]
    crs, _, (left, top), pixel, _ = MATRICES[name]
    transform = Affine(pixel, 0, left + int(column) * 256 * pixel, 0, -pixel, top - int(row) * 256 * pixel)
    return ground.render(crs, transform, (256, 256))


@pytest.fixture
def server(ground, monkeypatch):
    """`faults` is asked first, with the request's number, and may give (status, headers, body)."""
    monkeypatch.setattr(client, "_FIRST_PAUSE_S", 0.001)
    monkeypatch.setenv("no_proxy", "*")
    state = SimpleNamespace(requests=[], faults=lambda number: None, ground=ground)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            reply, url = state.faults(len(state.requests)), urlsplit(self.path)
            if reply is None:
                body = answer(state.ground, state.url, url.path, dict(parse_qsl(url.query)))
                body = body.encode() if isinstance(body, str) else cv2.imencode(".png", body[..., ::-1])[1].tobytes()
                reply = 200, {}, body
            self.send_response(reply[0])
            for header in {"Content-Length": len(reply[2]), **reply[1]}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply[2])

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        state.url = f"http://127.0.0.1:{listening.server_port}"
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        listening.shutdown()


def fetch(url, out, *options, answer="y"):
    arguments = ["fetch", url, "-o", str(out), "--rate", "1000", *map(str, options)]
    return CliRunner().invoke(app, arguments, input=answer, catch_exceptions=False).output


def offset_px(ground, folder):
    imagery = open_imagery([folder])
    return ground.offset_px(imagery, Grid.around(*imagery.frame.to_local(ground.lat, ground.lon), 0.5, 160, 160))


@pytest.mark.parametrize(
    "path",
    [
        XYZ,
        "/tms/%7Bz%7D/%7Bx%7D/%7B-y%7D.png",
        "/wmts/swiss/rest",
        "/wmts/degrees?service=WMTS&request=GetCapabilities",
        "/wms/1.3.0/EPSG:3857",
        "/wms/1.3.0/EPSG:4326",
        "/wms/1.1.1/EPSG:4326",
        "/wms/1.3.0/EPSG:2056",
    ],
)
def test_each_kind_of_service_gives_the_ground_in_its_place(server, ground, tmp_path, path):
    fetch(f"{server.url}{path}{'&' if '?' in path else '?'}token={KEY}", tmp_path, *CIRCLE, "--layer", "ortho")
    assert offset_px(ground, tmp_path) < 0.1
    assert all(KEY in request for request in server.requests)


def test_a_box_may_cross_the_antimeridian(server, ground, tmp_path):
    server.ground = type(ground)(-16.8, 180)
    fetch(server.url + XYZ, tmp_path, "--box", "-16.801,179.999,-16.799,-179.999")
    assert offset_px(server.ground, tmp_path) < 0.1
    assert len(server.requests) <= 6


def test_a_download_builds_with_its_elevation_and_credit_and_without_its_key(server, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("GEOLOC_TILE_KEY", KEY)
    heights = f"{server.url}/terrarium/{{z}}/{{x}}/{{y}}.png?token={KEY}"
    said = fetch(
        server.url + XYZ + "?token={key}", tmp_path / "tiles", *CIRCLE, "--elevation", heights, "--credit", "© Us"
    )
    build_map([tmp_path / "tiles"], tmp_path / "map")
    area = Map.open(tmp_path / "map")
    assert area.terrain.heights == pytest.approx(432.5)
    assert area.manifest.credits == ["© Us"]
    assert all(KEY in request for request in server.requests)
    assert KEY not in said + caplog.text
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_the_size_is_shown_before_anything_is_fetched(server, tmp_path):
    said = fetch(server.url + XYZ, tmp_path / "tiles", *CIRCLE, answer="n")
    assert "MB at 0.40 m a pixel" in said
    assert "Elevation" not in said
    assert not server.requests
    assert not (tmp_path / "tiles").exists()


def test_a_corridor_covers_the_plan_and_not_its_whole_box(server, tmp_path):
    items = [{"type": "SimpleItem", "command": 16, "frame": 3, "params": [0, 0, 0, 0, 47.45, 8.57, 100]}]
    plan = {"fileType": "Plan", "mission": {"plannedHomePosition": [47.4, 8.5, 400], "items": items}}
    (tmp_path / "a.plan").write_text(json.dumps(plan))
    said = fetch(server.url + XYZ, tmp_path / "tiles", "--plan", tmp_path / "a.plan", answer="n")
    corridor_tiles = (7660 * 600 + np.pi * 300**2) / 103.5**2
    assert corridor_tiles < int(said.split()[1]) < 1.4 * corridor_tiles


@settings(max_examples=25)
@given(st.floats(-75, 75), st.floats(-180, 180), st.floats(1, 900), st.floats(0, 7))
def test_the_tiles_of_a_circle_hold_all_of_its_rim(lat, lon, radius_m, bearing):
    region = Region.along([(lat, lon)], radius_m)
    lat, lon = region.frame.to_geodetic(0.999 * radius_m * np.cos(bearing), 0.999 * radius_m * np.sin(bearing))
    x, y = (lon + 180) / 360 % 1, (1 - np.arcsinh(np.tan(np.radians(lat))) / np.pi) / 2
    level = levels(presets.Provider("http://127.0.0.1" + XYZ), None)[17]
    assert (int(x * 2**17), int(y * 2**17)) in region.tiles(level)


def test_passing_faults_are_retried(server, ground, tmp_path):
    faults = {1: (503, {}, b""), 2: (429, {"Retry-After": "soon"}, b""), 3: (200, {"Content-Length": 999}, b"cut")}
    server.faults = faults.get
    fetch(server.url + XYZ, tmp_path, *CIRCLE)
    assert offset_px(ground, tmp_path) < 0.1


def test_the_rate_and_a_requested_pause_are_kept(server, monkeypatch):
    clock, times = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(client, "time", SimpleNamespace(monotonic=lambda: clock.now))
    polite = client.Client(rate_hz=2)
    monkeypatch.setattr(polite.stopped, "wait", lambda pause_s: setattr(clock, "now", clock.now + pause_s))
    server.faults = lambda number: times.append(clock.now) or (429 if number == 2 else 404, {"Retry-After": 30}, b"")
    assert [polite.get(server.url) for _ in range(3)] == [None] * 3
    assert times == [0, 0.5, 30.5, 31]


def test_a_broken_download_resumes_with_what_is_missing(server, ground, tmp_path):
    server.faults = lambda number: (500, {}, b"") if number > 2 else None
    with pytest.raises(InputError, match="failed 6 times"):
        fetch(server.url + XYZ, tmp_path, *CIRCLE)
    kept, server.faults = len(list(tmp_path.rglob("*.png"))), lambda number: None
    server.requests.clear()
    fetch(server.url + XYZ, tmp_path, *CIRCLE)
    assert kept > 0
    assert len(server.requests) == len(list(tmp_path.rglob("*.png"))) - kept
    assert offset_px(ground, tmp_path) < 0.1
    with pytest.raises(InputError, match="another source or scale"):
        fetch(server.url + XYZ, tmp_path, *CIRCLE, "--height", 400)


@pytest.mark.parametrize(
    ("path", "reply", "message"),
    [
        (XYZ, (403, {}, KEY.encode()), "HTTP 403. Check the key"),
        (XYZ, (200, {}, KEY.encode()), "other than an image"),
        (XYZ, (404, {}, b""), "has no tiles of this area"),
        (XYZ, (429, {"Retry-After": 3600}, b""), "pause of 60 minutes"),
        (XYZ, (200, {"Content-Length": 9}, b""), "failed 6 times"),
        ("/wms", (200, {}, b"<html>"), "no WMS or WMTS capabilities"),
        ("/wmts/swiss", None, r"--layer, such as \['ortho', 'roads'\]"),
        ("/{z}/{q}", None, "needs {z}, {x} and {y}"),
    ],
)
def test_a_failing_service_gets_one_line_without_the_key(server, tmp_path, path, reply, message):
    server.faults = lambda number: reply
    with pytest.raises(InputError, match=message) as refusal:
        fetch(f"{server.url}{path}?token={KEY}", tmp_path, *CIRCLE)
    assert KEY not in str(refusal.value)
    assert not list(tmp_path.rglob("*.png"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--centre", "47.4,8.5"), "one way"),
        (("--centre", "47.4,8.5", "--radius", 60_000), "limit is 100 km"),
        (("--centre", "47.4,8.5", "--radius", 30_000), "limit of 100,000 tiles"),
        (("--centre", "47.4,8.5", "--radius", -1), "more than 0"),
        (("--box", "47,8,47.1"), "not a place"),
        ((*CIRCLE, "--rate", 0), "--rate"),
    ],
)
def test_a_bad_area_is_refused_before_any_request(server, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        fetch(server.url + XYZ, tmp_path, *options)
    assert not server.requests


def test_a_folder_of_the_users_and_a_picture_as_elevation_are_refused(server, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="left alone"):
        fetch(server.url + XYZ, tmp_path, *CIRCLE)
    server.faults = lambda number: (
        200,
        {},
        cv2.imencode(".png", np.full((256, 256, 3), (160, 134, 1), np.uint8))[1].tobytes(),
    )
    with pytest.raises(InputError, match="not a Terrarium tile"):
        fetch(server.url + XYZ, tmp_path / "tiles", *CIRCLE, "--elevation", server.url + XYZ)


@settings(max_examples=80)
@given(st.sampled_from([wmts_capabilities("swiss"), wms_capabilities("1.3.0", "EPSG:2056")]), st.data())
def test_mangled_capabilities_give_levels_or_a_message(document, draw):
    start = draw.draw(st.sampled_from([at + 1 for at, letter in enumerate(document) if letter == ">"]))
    text = draw.draw(st.sampled_from(["", "0", "-1", "nan", "1e999", "x", "1 2 3", "EPSG:0"]))
    mangled = document[:start] + text + document[start:].lstrip("0123456789 .:-abcdefghijklmnopqrstuvwxyzEPSG")
    region = Region.along([(47.4, 8.5)], 50)
    try:
        found = levels(presets.Provider("http://127.0.0.1/", layer="ortho"), SimpleNamespace(get=lambda url: mangled))
        assert all("127.0.0.1" in found[-1].url(*tile) for tile in region.tiles(found[-1]))
    except InputError as error:
        assert "\n" not in str(error)


def test_every_preset_is_encrypted_and_credited():
    for provider in (*presets.IMAGERY.values(), *presets.ELEVATION.values()):
        assert provider.url.startswith("https://")
        assert provider.credit
        assert provider.layer or all(name in provider.url for name in ("{z}", "{x}", "{y}"))
