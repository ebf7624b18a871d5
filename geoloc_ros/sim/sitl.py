"""What sitl.launch.py starts PX4's simulator with. `ros2 launch` runs outside our venv, so this needs only Python."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from geoloc_ros.errors import InputError
from geoloc_ros.resources import resource

WORLD_NAME = "geoloc"
WORLD_FILE = "world.sdf"
_MODEL = "x500_mono_cam_down"
_AIRFRAME = "4001"  # the plain x500: the camera model's own airframe also turns on optical flow
_NO_GPS = {"SENS_EN_GPSSIM": "0", "SIM_GZ_EN_GPS": "0"}  # up to 1.15, and from 1.17
# The stock camera stands nearer to the ground than it can see, and with no noise it looks frozen at rest.
_LENS = "<clip><near>0.03</near><far>3000</far></clip><noise><type>gaussian</type><stddev>0.02</stddev></noise>"


@dataclass(frozen=True)
class Sitl:
    world: Path
    start: str  # LAT,LON of the world's origin, where PX4 puts the aircraft
    camera: str  # the folder of Gazebo's topics `image` and `camera_info`
    px4: list[str]  # the command
    environment: dict[str, str]  # for Gazebo and for PX4


def prepare(px4: Path, world: Path, scratch: Path) -> Sitl:
    """`px4` is a built PX4-Autopilot checkout, and is left as it is: models and parameters go in `scratch`."""
    px4, world = px4.expanduser().resolve(), world.expanduser().resolve()
    world = world / WORLD_FILE if world.is_dir() else world
    build, models = px4 / "build/px4_sitl_default", px4 / "Tools/simulation/gz/models"
    if not (build / "bin/px4").is_file():
        raise InputError(f"{px4} holds no built simulator. Give px4:= a PX4-Autopilot checkout after make px4_sitl.")
    if not (models / _MODEL).is_dir():
        raise InputError(f"{px4} has no {_MODEL} model. Use PX4 1.16 or later, with its submodules.")
    try:
        origin = ElementTree.parse(world).find(f"world[@name='{WORLD_NAME}']/spherical_coordinates")
    except (OSError, ElementTree.ParseError):
        origin = None
    if origin is None:
        raise InputError(f"{world} is not a world of ours. Make one with geoloc world, and give it as world:=.")

    def override(model: str, pattern: str, replacement: str) -> str:
        """Change a copy of the model, which Gazebo finds first."""
        file = shutil.copytree(models / model, scratch / "models" / model) / "model.sdf"
        file.write_text(text := re.sub(pattern, replacement, file.read_text(), flags=re.DOTALL))
        return text

    override("x500_base", r"<sensor [^>]*type=.navsat.*?</sensor>", "")  # 1.16 has no parameter that turns its GPS off
    sensor = re.findall(r"<sensor name=.(\w+). type=.camera", override("mono_cam", "<clip>.*?</clip>", _LENS))[0]
    rows = (line.split() for line in resource("config/autopilot/px4.params").read_text().splitlines())
    parameters = {row[2]: row[3] for row in rows if row and not row[0].startswith("#")} | _NO_GPS
    return Sitl(
        world=world,
        start=f"{origin.findtext('latitude_deg')},{origin.findtext('longitude_deg')}",
        camera=f"/world/{WORLD_NAME}/model/{_MODEL}_0/link/camera_link/sensor/{sensor}",
        px4=[str(build / "bin/px4"), "-d", "-w", str(scratch), str(build / "etc")],
        environment={
            "GZ_IP": os.environ.get("GZ_IP", "127.0.0.1"),
            "GZ_SIM_RESOURCE_PATH": os.pathsep.join([str(scratch / "models"), str(models)]),
            "GZ_SIM_SYSTEM_PLUGIN_PATH": str(build / "src/modules/simulation/gz_plugins"),
            "PX4_GZ_MODELS": str(models),
            "PX4_GZ_STANDALONE": "1",
            "PX4_GZ_WORLD": WORLD_NAME,
            "PX4_SIM_MODEL": f"gz_{_MODEL}",
            "PX4_SYS_AUTOSTART": _AIRFRAME,
            **{f"PX4_PARAM_{name}": value for name, value in parameters.items()},
        },
    )
