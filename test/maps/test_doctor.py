import shutil
import sys

import pytest

from geoloc_ros.cli import doctor


@pytest.fixture
def ros(tmp_path, monkeypatch):
    """Installs stand-ins for ROS's Python packages."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))

    def install(name, code=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(code)

    install("rclpy/__init__.py")
    return install


def test_a_whole_map_passes_and_a_damaged_one_fails(built, geoloc, tmp_path):
    copy = shutil.copytree(built.path, tmp_path / "map")
    assert doctor._map(copy).state == "ok"
    assert doctor._map(None) == ("absent", "None is built yet. Run: geoloc map build IMAGERY")
    blocks = next(copy.glob("*/imagery.blocks"))
    blocks.write_bytes(blocks.read_bytes()[::-1])
    done = geoloc("doctor", "--map", copy)
    lines = done.stdout.splitlines()
    assert (done.returncode, len(lines)) == (1, 7)
    assert lines[0].startswith("ok     Libraries  numpy")
    assert lines[-1].startswith("FAULT  Map        The map is damaged")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import os; os.kill(os.getpid(), 9)", "it crashed"),
        ("raise AttributeError('_ARRAY_API not found')", "_ARRAY_API"),
    ],
)
def test_a_cv_bridge_that_fails_or_crashes_gets_the_numpy_advice(ros, code, cause):
    ros("cv_bridge.py", code)
    state, text = doctor._cv_bridge()
    assert state == "FAULT"
    assert cause in text
    assert "pip install 'numpy<2'" in text
    assert "cv_bridge" not in sys.modules


def test_ros_built_for_another_python_is_a_fault(ros):
    ros("rclpy/node.py", "import rclpy._rclpy_pybind11")
    assert "/usr/bin/python3" in doctor._ros().text


def test_mavros_needs_its_package_and_its_geoid(ros, tmp_path, monkeypatch):
    monkeypatch.setenv("GEOGRAPHICLIB_GEOID_PATH", str(tmp_path))
    assert "apt install" in doctor._mavros().text
    ros("share/mavros/package.xml", "<package><version>2.12.0</version></package>")
    assert "egm96-5" in doctor._mavros().text
    ros("egm96-5.pgm")
    assert doctor._mavros() == ("ok", "version 2.12.0")


def test_a_driver_that_torch_cannot_use_is_a_fault(ros, monkeypatch):
    ros("torch.py", "raise AssertionError('Torch not compiled with CUDA enabled')")
    monkeypatch.setattr(shutil, "which", lambda name: name)
    state, text = doctor._cuda()
    assert state == "FAULT"
    assert "not compiled with CUDA" in text
