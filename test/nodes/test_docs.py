"""The pages on the nodes say what the code does."""

import re
from pathlib import Path

import pytest
import yaml
from pydantic_core import to_jsonable_python

from geoloc_ros.autopilot.causes import Cause
from geoloc_ros.autopilot.settings import BridgeSettings
from geoloc_ros.nodes.settings import LocalizerSettings, PlayerSettings

ROOT = Path(__file__).parents[2]
MODELS = {"localizer": LocalizerSettings, "autopilot_bridge": BridgeSettings, "player": PlayerSettings}


def page(name):
    return (ROOT / "docs" / name).read_text()


def rows(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("| `")]


@pytest.mark.parametrize("node", MODELS)
def test_every_parameter_is_listed_with_its_default_range_and_meaning(node):
    section = page("topics.md").split("## Parameters")[1].split(f"### {node}\n")[1].split("\n#")[0]
    listed = {name.strip("`"): cells for name, *cells in rows(section)}
    assert listed.keys() == MODELS[node].model_fields.keys()
    for name, field in MODELS[node].model_fields.items():
        default, limits, meaning = listed[name]
        assert meaning == field.description
        assert field.is_required() or yaml.safe_load(default.strip("`")) == to_jsonable_python(field.default)
        bounds = [getattr(limit, side) for limit in field.metadata for side in ("ge", "le") if hasattr(limit, side)]
        assert [float(number) for number in re.findall(r"-?[\d.]+", limits)] == bounds


def test_every_cause_is_listed():
    listed = rows(page("topics.md").split("## Diagnostics")[1])
    assert listed == [[f"`{cause.name.lower()}`", cause.value[0].name.lower(), cause.value[1]] for cause in Cause]


def test_the_example_parameter_file_holds_the_defaults():
    for node, section in yaml.safe_load((ROOT / "config" / "geoloc.yaml").read_text()).items():
        model = MODELS[node.removeprefix("/**/")]
        assert model(**section["ros__parameters"]) == model()


def defined_in(*paths):
    return {name for path in paths for name in re.findall(r"^def (test_\w+)", path.read_text(), re.MULTILINE)}


def test_the_fault_table_has_a_row_for_each_test_and_no_other():
    assert set(re.findall(r"`(test_\w+)`", page("faults.md"))) == defined_in(ROOT / "test" / "ros" / "test_faults.py")


def test_the_tests_named_for_others_reports_exist():
    assert set(re.findall(r"`(test_\w+)`", page("autopilot.md"))) <= defined_in(*ROOT.glob("test/*/test_*.py"))
