"""`geoloc doctor`: checks the install, and says how to mend each fault."""

import math
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib import metadata, util
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

import typer

from geoloc_ros.cli.options import MapOption
from geoloc_ros.errors import InputError
from geoloc_ros.resources import default_map

app = typer.Typer()

_PROBE_S = 120  # importing torch on a cold Jetson takes a minute
_OPENCV_WHEELS = [f"opencv{part}-python{kind}" for part in ("", "-contrib") for kind in ("", "-headless")]
_GEOGRAPHICLIB = ("/usr/share/GeographicLib", "/usr/local/share/GeographicLib")
_NEEDS_ROS = "not checked without ROS"

# A colour conversion is what reaches cv_bridge's compiled part, which may crash on the wrong numpy or OpenCV.
_CV_BRIDGE_PROBE = """
import cv_bridge, sensor_msgs.msg
image = sensor_msgs.msg.Image(height=1, width=1, step=3, encoding="bgr8", data=bytes([1, 2, 3]))
assert cv_bridge.CvBridge().imgmsg_to_cv2(image, "rgb8").tolist() == [[[3, 2, 1]]]
"""
_CUDA_PROBE = "import torch; torch.ones(8, 8, device='cuda').half().sum().item(); print(torch.cuda.get_device_name())"


class Finding(NamedTuple):
    """`absent` is for what some uses can do without."""

    state: Literal["ok", "absent", "FAULT"]
    text: str


@app.command()
def doctor(map_path: MapOption = None) -> None:
    """Check the install and the map, and say how to mend each fault."""
    checks: dict[str, Callable[[], Finding]] = {
        "Libraries": _libraries,
        "ROS": _ros,
        "cv_bridge": _cv_bridge,
        "MAVROS": _mavros,
        "Geoid": _geoid,
        "CUDA": _cuda,
        "Map": lambda: _map(map_path),
    }
    faults = 0
    for name, check in checks.items():
        try:
            finding = check()
        except (InputError, OSError, ImportError) as error:
            finding = Finding("FAULT", str(error))
        faults += finding.state == "FAULT"
        print(f"{finding.state:<7}{name:<11}{finding.text}", flush=True)
    raise typer.Exit(1 if faults else 0)


def _probe(code: str) -> tuple[bool, str]:
    """Whether the code runs, and its last line. In a process of its own, a broken library cannot take us down."""
    try:
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=_PROBE_S)
    except subprocess.TimeoutExpired:
        return False, "it hung"
    lines = (done.stderr if done.returncode else done.stdout).strip().splitlines()
    return done.returncode == 0, "it crashed" if done.returncode < 0 else "".join(lines[-1:])


def _has_ros() -> bool:
    return util.find_spec("rclpy") is not None


def _libraries() -> Finding:
    wheels = [name for name in _OPENCV_WHEELS if any(metadata.distributions(name=name))]
    if len(wheels) > 1:
        return Finding(
            "FAULT", f"{' and '.join(wheels)} overwrite each other. Uninstall all, then install the headless one."
        )
    works, said = _probe(
        "import cv2, faiss, numpy, onnxruntime, pyproj, rasterio\n"
        "print(f'numpy {numpy.__version__}, OpenCV {cv2.__version__}, GDAL {rasterio.__gdal_version__}')"
    )
    return Finding("ok", said) if works else Finding("FAULT", f"{said}. Install geoloc_ros again in a new venv.")


def _ros() -> Finding:
    if not _has_ros():
        mend = "source /opt/ros/jazzy/setup.bash (or humble's), in a venv made with --system-site-packages"
        return Finding("absent", f"Maps and replay work without it. To fly, {mend}.")
    works, said = _probe("import rclpy.node")
    if works:
        return Finding("ok", os.environ.get("ROS_DISTRO", "rclpy loads"))
    return Finding(
        "FAULT", f"rclpy does not load ({said}). Make the venv from /usr/bin/python3, which ROS is built for."
    )


def _cv_bridge() -> Finding:
    if not _has_ros():
        return Finding("absent", _NEEDS_ROS)
    if util.find_spec("cv_bridge") is None:
        return Finding("FAULT", "It is missing. Run: sudo apt install ros-$ROS_DISTRO-cv-bridge")
    works, said = _probe(_CV_BRIDGE_PROBE)
    if works:
        return Finding("ok", "converts images")
    return Finding(
        "FAULT",
        f"It fails with numpy {metadata.version('numpy')} ({said}). It is built for numpy 1 and OpenCV 4, "
        "so run: pip install 'numpy<2' 'opencv-python-headless<4.12'",
    )


def _mavros() -> Finding:
    if not _has_ros():
        return Finding("absent", _NEEDS_ROS)
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    package = next(filter(Path.is_file, (Path(prefix, "share/mavros/package.xml") for prefix in prefixes)), None)
    if package is None:
        return Finding(
            "FAULT", "It is missing, so no fix reaches an autopilot. Run: sudo apt install ros-$ROS_DISTRO-mavros"
        )
    data = [os.environ["GEOGRAPHICLIB_DATA"]] if os.environ.get("GEOGRAPHICLIB_DATA") else _GEOGRAPHICLIB
    folders = [os.environ.get("GEOGRAPHICLIB_GEOID_PATH") or Path(folder, "geoids") for folder in data]
    if not any(Path(folder, "egm96-5.pgm").is_file() for folder in folders):
        return Finding("FAULT", "It will not start without its own geoid. Run: sudo geographiclib-get-geoids egm96-5")
    return Finding("ok", f"version {ElementTree.parse(package).findtext('version')}")


def _geoid() -> Finding:
    from geoloc_ros.geometry.geoid import undulation_m

    if math.isfinite(undulation_m(0.0, 0.0)):
        return Finding("ok", "EGM96")
    text = "Without it a NavSatFix has no altitude. Run: sudo apt install proj-data"
    return Finding("FAULT" if _has_ros() else "absent", text)


def _cuda() -> Finding:
    if not (shutil.which("nvidia-smi") or Path("/etc/nv_tegra_release").exists()):
        return Finding("absent", "No NVIDIA driver, so everything runs on the CPU.")
    works, said = _probe(_CUDA_PROBE)
    if works:
        return Finding("ok", said)
    return Finding(
        "FAULT",
        f"There is an NVIDIA driver, but torch cannot use it ({said}). Install the torch that is built for "
        "the CUDA version that nvidia-smi shows, or on a Jetson for its JetPack.",
    )


def _map(path: Path | None) -> Finding:
    from geoloc_ros.maps.map import Map

    if path is None and not default_map().exists():
        return Finding("absent", "None is built yet. Run: geoloc map build IMAGERY")
    area = Map.open(path or default_map())
    area.verify()
    _ = area.describe, area.retriever
    return Finding(
        "ok", f"{area.path} is whole and loads: {area.manifest.area_m2 / 1e6:,.2f} km² for {area.height_m:g} m"
    )
