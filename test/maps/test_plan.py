import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoloc_ros.errors import InputError
from geoloc_ros.maps import plan
from geoloc_ros.maps.plan import read_plan

HOME = (47.0, 8.0, 0)


def item(command, lat=0, lon=0, altitude=0, frame=3, first=(0, 0), **more):
    params = [*first, 0, None, lat, lon, altitude]
    return {"type": "SimpleItem", "command": command, "frame": frame, "params": params, **more}


def complex_item(kind, **fields):
    return {"type": "ComplexItem", "complexItemType": kind, **fields}


def save(folder, *items, encoding="utf-8"):
    mission = {"plannedHomePosition": [47.0, 8.0, 400], "items": items}
    (folder / "a.plan").write_text(json.dumps({"fileType": "Plan", "mission": mission}), encoding)
    return folder / "a.plan"


def test_a_route_runs_from_home_through_what_moves_the_aircraft(tmp_path):
    camera_target = item(195, 48, 9)
    items = item(22, altitude=50), camera_target, item(16, 47.1, 8, 470, frame=0), item(19, 47.2, 8, 60, frame=10)
    route = read_plan(save(tmp_path, *items, item(16, 47.3, 8, 80), item(20, frame=2), encoding="utf-8-sig"))
    assert route == [HOME, (47, 8, 50), (47.1, 8, 70), (47.2, 8, None), (47.3, 8, 80), (47, 8, 80), HOME]


def test_surveys_scans_and_landing_patterns_are_expanded(tmp_path):
    transects = {"Items": [item(16, 47.1, 8.1, 90), item(206, frame=2, first=(25, 0)), item(16, 47.1, 8.2, 90)]}
    path = save(
        tmp_path,
        complex_item("survey", TransectStyleComplexItem=transects, polygon=[[1, 1], [2, 2]]),
        complex_item("StructureScan", polygon=[[47.2, 8], [47.3, 8]]),
        complex_item(
            "fwLandingPattern",
            landingApproachCoordinate=[47.4, 8, 440],
            landCoordinate=[47.5, 8, 400],
            altitudesAreRelative=False,
        ),
    )
    scan = [(47.2, 8, None), (47.3, 8, None), (47.2, 8, None)]
    assert read_plan(path) == [
        HOME,
        (47.1, 8.1, 90),
        (47.1, 8.2, 90),
        *scan,
        (47.4, 8, 40),
        (47.5, 8, 40),
        (47.5, 8, 0),
    ]


def test_a_loop_includes_its_way_back(tmp_path):
    jump = item(177, frame=2, first=(7, 3))
    path = save(
        tmp_path,
        item(178, frame=2, doJumpId=7),
        item(16, 47.1, 8, 50),
        item(16, 47.2, 8, 50),
        jump,
        item(16, 47.3, 8, 50),
    )
    assert [point.lat for point in read_plan(path)] == [47, 47.1, 47.2, 47.1, 47.2, 47.3]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([], "no waypoints"),
        ([item(16, 147, 8)], "nowhere"),
        ([item(16, 10, 20, frame=1)], "frame 1"),
        ([complex_item("survey")], "no waypoints for its 'survey'"),
        ([item(16, "north")], "not a whole QGroundControl plan"),
    ],
)
def test_a_plan_that_gives_no_route_is_refused(tmp_path, items, message):
    with pytest.raises(InputError, match=message):
        read_plan(save(tmp_path, *items))


def test_a_plan_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "a.plan").open("wb") as file:
        file.truncate(plan.MAX_PLAN_BYTES + 1)
    with pytest.raises(InputError, match="limit"):
        read_plan(tmp_path / "a.plan")


NUMBERS = st.none() | st.floats() | st.integers(-100, 100)
COMMANDS = st.sampled_from([16, 20, 21, 22, 177, 203])
ITEMS = st.builds(item, COMMANDS, NUMBERS, NUMBERS, NUMBERS, st.integers(0, 11), st.tuples(NUMBERS, NUMBERS))


@given(st.lists(ITEMS, max_size=4), st.integers(0, 2))
def test_any_plan_gives_real_places_or_a_message(tmp_path_factory, items, cut):
    path = save(tmp_path_factory.mktemp("plan"), *items)
    path.write_bytes(path.read_bytes()[: None if cut else -5])
    try:
        assert all(abs(lat) <= 90 and abs(lon) <= 180 for lat, lon, _ in read_plan(path))
    except InputError as error:
        assert path.name in str(error)
