"""fixes.csv, the tracks and the report, from results whose errors are known."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from geoloc_ros.autopilot.causes import Cause, Finding, Level
from geoloc_ros.errors import Refusal
from geoloc_ros.flights.flight import Flight
from geoloc_ros.flights.images import decode_image
from geoloc_ros.flights.outputs import write_outputs
from geoloc_ros.flights.replay import Result, preview, preview_stride
from geoloc_ros.flights.score import miss, score
from geoloc_ros.geometry.attitude import rotation
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import moved
from geoloc_ros.navigation.messages import Estimate, Position, Status
from geoloc_ros.sim.render import Renderer

CAMERA = Camera(640, 480, 480, 480, 319.5, 239.5, (-0.2, 0.05, 0, 0, 0))
FORMULA, MARKUP = '=HYPERLINK("x")', "</script><img src=x onerror=alert(1)>&\x01.jpg"
NAMES = [FORMULA, "1.jpg", MARKUP, "3.jpg", "4.jpg", "5.jpg"]


def position(lat, lon, sigma_m=3.0, footprint=None):
    """Uncertain toward the north, and a tenth as much toward the east."""
    return Position(
        lat,
        lon,
        100.0,
        None,
        40.0,
        sigma_m,
        np.diag([sigma_m, sigma_m / 10]) ** 2,
        1.0,
        (1, -2, 0),
        0.2,
        footprint,
        100.0,
    )


@pytest.fixture(scope="module")
def results(world):
    """An oblique camera flying north-east: three fixes, a coast, a lost frame and a fix."""
    render, turn, results = Renderer(world, CAMERA), rotation(40, 20, -10), []
    for index, (name, status) in enumerate(zip(NAMES, ["fix", "fix", "fix", "coast", "lost", "fix"], strict=True)):
        at = np.array([40.0 * index - 100, 30.0 * index - 80, -100])
        corners = world.terrain.intersect(at, CAMERA.outline[::4] @ turn.T)
        footprint = np.column_stack(world.frame.to_geodetic(corners[:, 0], corners[:, 1]))
        found = None if status == "lost" else position(*world.frame.to_geodetic(*at[:2]), footprint=footprint)
        estimate = Estimate(index / 2, Status(status), found, None if status == "fix" else Refusal.NO_MATCH)
        withheld = None if found else Finding.of(Refusal.NO_MATCH, Level.ERROR)
        results.append(Result(name, estimate, 4.0 + index, withheld, preview(render(at, turn))))
    return results


@pytest.fixture(scope="module")
def flight(results):
    placed = [(result.name, result.estimate.position) for result in results if result.estimate.position]
    truth = {
        name: moved(at.lat, at.lon, north_m, 0) for (name, at), north_m in zip(placed, (1, 2, 3, 4, 20), strict=True)
    }
    velocities = {NAMES[0]: (1, -2, 0), NAMES[1]: (4, 2, 0), NAMES[4]: (50, 0, 0)}
    flight = Flight(Path("<b>north & south"), CAMERA, [], lambda indices: iter(()), truth, ["<i>a note</i>"])
    return replace(flight, true_velocities=velocities)


@pytest.fixture(scope="module")
def summary(tmp_path_factory, flight, results, area):
    return write_outputs(tmp_path_factory.mktemp("out"), flight, results, area)


@pytest.mark.parametrize(
    ("north_m", "east_m", "sigma_m", "false", "inside"),
    [
        (7, 0, 3, False, True),
        (0, 1, 3, False, False),
        (14, 0, 3, False, False),
        (16, 0, 3, True, False),
        (9, 0, 1, False, False),
    ],
)
def test_a_false_fix_is_past_five_sigma_and_ten_metres(north_m, east_m, sigma_m, false, inside):
    found = miss(position(47, 8, sigma_m), moved(47, 8, north_m, east_m))
    assert (round(found.error_m, 3), found.false, found.in_ellipse) == (north_m + east_m, false, inside)


def test_the_summary_gives_errors_and_the_leading_refusal(summary):
    for part in (
        "5 of 6 frames (4 fix, 1 coast, 1 lost)",
        "median 3.0 m",
        "worst 20.0 m",
        "False fixes: 1, of which 1 sent",
        "velocity sent: 3.54 m/s RMS, worst 5.00 m/s",
        "in 80% of",
    ):
        assert part in str(summary)
    assert f"no_match, in 2 of the frames. {Refusal.NO_MATCH.advice}" in str(summary)


def test_the_summary_leads_with_what_the_autopilot_gets(summary, tmp_path, flight, results, area):
    assert summary.lines[0] == (
        "Sent to the autopilot: 83.3% (5 of 6 frames). First sent after 0.0 s; longest gap after that 1.0 s."
    )
    held = [
        replace(result, withheld=results[4].withheld) if index != 1 else result for index, result in enumerate(results)
    ]
    late = write_outputs(tmp_path, flight, held, area, report=False)
    assert late.lines[0].endswith(
        "after 0.5 s; longest gap after that 2.0 s. Gaps of over 1 s, in which it must dead-reckon: 1."
    )


def test_neither_a_quick_first_search_nor_the_nature_of_stills_is_the_leading_refusal(flight, results):
    placed, lost = results[0], results[4]
    assert score([replace(lost, estimate=replace(lost.estimate, t_s=-1)), placed], flight).leading is None
    estimate = replace(placed.estimate, position=replace(placed.estimate.position, velocity_ned=None))
    still = replace(placed, estimate=estimate, withheld=Cause.NO_VELOCITY.found())
    assert score([still, still, lost], flight).leading == (lost.withheld, 1)


def test_fixes_csv_has_a_row_for_each_frame_and_no_formula(summary, results):
    header, *rows = csv.reader(summary.fixes.read_text().splitlines())
    assert ",".join(header) == "file,t_s,status,lat,lon,height_m,yaw_deg,sigma_m,vn,ve,vd,ms,reason,sent"
    assert [row[0] for row in rows] == ["'" + FORMULA, *NAMES[1:]]
    at = results[1].estimate.position
    assert [float(cell) for cell in rows[1][3:12]] == pytest.approx([at.lat, at.lon, 100, 40, 3, 1, -2, 0, 5], abs=1e-8)
    assert rows[4] == ["4.jpg", "2.0", "lost", *[""] * 8, "8.0", "no_match", "0"]


def test_the_tracks_break_where_the_status_changes_and_keep_names_as_text(summary, results):
    start = results[0].estimate.position
    features = json.loads(summary.fixes.with_suffix(".geojson").read_text())["features"]
    shapes = [(feature["properties"]["status"], feature["geometry"]["type"]) for feature in features]
    assert shapes[:4] == [("fix", "LineString"), ("coast", "Point"), ("fix", "Point"), ("truth", "LineString")]
    assert features[0]["geometry"]["coordinates"][0] == pytest.approx([start.lon, start.lat], abs=1e-8)
    kml, gpx = (ElementTree.parse(summary.fixes.with_suffix(suffix)) for suffix in (".kml", ".gpx"))
    assert kml.findtext(".//{*}Placemark/{*}name") == f"fix: {FORMULA} to {MARKUP}".replace("\x01", "\ufffd")
    assert kml.findtext(".//{*}coordinates").split()[0] == f"{start.lon:.8f},{start.lat:.8f}"
    tracks = {track.findtext("{*}name"): track.findall(".//{*}trkpt") for track in gpx.findall("{*}trk")}
    assert {status: len(points) for status, points in tracks.items()} == {"fix": 4, "coast": 1, "truth": 5}
    assert tracks["fix"][0].attrib == {"lat": f"{start.lat:.8f}", "lon": f"{start.lon:.8f}"}


def test_an_earlier_report_does_not_outlive_its_fixes(tmp_path, flight, results, area):
    report = write_outputs(tmp_path, replace(flight, truth={}), results[4:5], area).report
    assert "Placed 0 of 1" in report.read_text()
    assert write_outputs(tmp_path, flight, results, area, report=False).report is None
    assert not report.exists()


def test_an_hours_report_is_light_and_keeps_its_one_false_fix(tmp_path, flight, results, area):
    count, bad = 36_000, 20_001
    stride, good = preview_stride(count), results[0]
    hour = [
        Result(
            f"{index}.jpg", replace(good.estimate, t_s=index / 10), 4.0, None, None if index % stride else good.preview
        )
        for index in range(count)
    ]
    truth = dict.fromkeys((f"{index}.jpg" for index in range(bad - 50, bad + 50)), flight.truth[FORMULA])
    truth[f"{bad}.jpg"] = flight.truth["5.jpg"]
    page = write_outputs(tmp_path, replace(flight, truth=truth), hour, area).report.read_text()
    assert len(page) < 8e6
    assert page.count('"false":true') == 1


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright: pip install '.[dev]'")
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("needs a browser: put chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def page(browser, summary):
    page, faults = browser.new_page(offline=True, viewport={"width": 1200, "height": 800}), []
    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda fault: faults.append(fault))
    page.on(
        "request", lambda request: request.url.startswith(("data:", summary.report.as_uri())) or faults.append(request)
    )
    page.goto(summary.report.as_uri())
    yield page
    assert not faults


def test_the_page_works_offline_and_shows_names_as_text(page):
    assert page.inner_text("h1") == "<b>north & south"
    assert "<i>a note</i>" in page.inner_text("header")
    assert Refusal.NO_MATCH.advice in page.inner_text("#refusals")
    x, y = page.evaluate("toScreen(frames[2].at)")
    page.click("#track", position={"x": x + 3, "y": y})
    assert page.text_content("#name") == MARKUP
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#facts").split()[:6] == ["Status", "coast", "Sent", "yes", "Refusal", "no_match"]
    page.click("#next")
    assert (page.is_visible("#photo"), page.is_visible("#overlay")) == (True, False)
    page.click("#accuracy", position={"x": page.locator("#accuracy").bounding_box()["width"] - 5, "y": 50})
    assert "fix, and false" in page.inner_text("#facts")


def test_a_clicked_frame_lies_on_its_own_ground(page):
    page.evaluate("select(frames[1])")
    page.click("#zoom-frame")
    shots = []
    for opacity in ("0", "1"):
        page.fill("#opacity", opacity)
        shot = decode_image(page.locator("#map").screenshot(style="#track, #zoom, #scale { display: none }"))
        shots.append(shot.mean(2))
    covered = np.abs(shots[0] - shots[1]) > 1
    assert covered.mean() > 0.05

    def likeness(down, right):
        return np.corrcoef(shots[0][covered], np.roll(shots[1], (down, right), (0, 1))[covered])[0, 1]

    metre = round(page.evaluate("view.scale"))
    assert likeness(0, 0) > max(
        0.9, *(likeness(*shift) for shift in ((metre, 0), (-metre, 0), (0, metre), (0, -metre)))
    )


@pytest.mark.parametrize(
    ("has_imu", "inertial_s", "line"),
    [
        (True, range(2, 20), None),
        (False, (), None),
        (True, range(2, 12), "8 of the 20 positions, between 12.0 and 19.0 s, were found without the IMU"),
        (True, range(9, 20), "9 of the 20 positions, between 0.0 and 8.0 s"),
        (True, (), "20 of the 20 positions"),
    ],
)
def test_a_part_that_was_flown_without_the_flight_s_imu_is_named(
    tmp_path, flight, results, area, has_imu, inertial_s, line
):
    placed = results[0]
    results = [replace(placed, estimate=replace(placed.estimate, t_s=t), inertial=t in inertial_s) for t in range(20)]
    summary = str(
        write_outputs(tmp_path, replace(flight, imu=np.zeros((int(has_imu), 7))), results, area, report=False)
    )
    assert line in summary if line else "IMU" not in summary
