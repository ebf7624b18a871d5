import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "geoloc_ros"
# Each may import those before it. The files at the package's top come before all.
LAYERS = [
    "geometry",
    "sensors",
    "retrieval",
    "registration",
    "maps",
    "estimation",
    "navigation",
    "autopilot",
    "onboard",
    "flights",
    "sim",
    "training",
    "cli",
]
ROS = {"rclpy", "cv_bridge", "launch", "launch_ros", "ament_index_python", "tf2_ros", "builtin_interfaces"}


def imports():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.relative_to(PACKAGE), (prefix + each.name).split(".")) for each in node.names)


def rank(name):
    """The nodes sit beside the trainer, so nothing that flies can import it."""
    return LAYERS.index("sim") + 0.5 if name == "nodes" else LAYERS.index(name) if name in LAYERS else -1


def test_every_folder_is_a_known_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == {*LAYERS, "nodes"}


def test_no_layer_imports_one_above_it():
    ours = [(path, name) for path, name in imports() if name[0] == "geoloc_ros"]
    assert len(ours) > 100
    assert [(path, name) for path, name in ours if rank(name[1]) > rank(path.parts[0])] == []
    assert [path for path, name in ours if name[1] == "nodes" != path.parts[0]] == []


def test_only_the_nodes_import_ros():
    ros = {path.parts[0] for path, name in imports() if name[0] in ROS or name[0].endswith(("_msgs", "_srvs"))}
    assert ros == {"nodes"}


@pytest.mark.parametrize("module", ["cli.main", "cli.train", "navigation.localizer"])
def test_help_and_flight_do_not_import_torch(module):
    code = f"import sys, geoloc_ros.{module}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
