import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def files_of(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}


def test_colcon_installs_the_nodes_and_their_files_and_puts_geoloc_on_the_path(tmp_path):
    source = tmp_path / "src" / "geoloc_ros"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "install", "log", "runs"))
    subprocess.run([sys.executable, "-m", "colcon", "build"], cwd=tmp_path, check=True, capture_output=True)
    sources = files_of(source / "geoloc_ros")
    shutil.rmtree(source)
    script = """
        source install/setup.bash
        command -v geoloc
        python -c 'from geoloc_ros.resources import resource; print(resource("config", "geoloc.yaml"))'
        geoloc --help
    """
    shell = subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True, capture_output=True, text=True)
    prefix = tmp_path / "install" / "geoloc_ros"
    programs, share = prefix / "lib" / "geoloc_ros", prefix / "share" / "geoloc_ros"
    assert shell.stdout.splitlines()[:2] == [str(programs / "geoloc"), str(share / "config" / "geoloc.yaml")]
    assert {"localizer", "autopilot_bridge", "player"} <= {path.name for path in programs.iterdir()}
    for name in (
        "launch/localize.launch.py",
        "launch/demo.launch.py",
        "config/autopilot/px4.params",
        "models/dense.safetensors",
    ):
        assert (share / name).is_file()
    installed = next(prefix.glob("lib/python*/*-packages/geoloc_ros"))
    assert files_of(installed) == sources
