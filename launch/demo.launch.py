"""Plays the built-in flight to the localizer. No bridge is started, so nothing can reach an autopilot."""

import atexit
import shutil
import tempfile
from pathlib import Path

from ament_index_python.packages import get_package_prefix
from launch.actions import DeclareLaunchArgument, ExecuteProcess, IncludeLaunchDescription, OpaqueFunction, Shutdown
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node, PushRosNamespace

from launch import LaunchDescription

NAMESPACE = "geoloc_demo"  # keeps the made-up IMU, and the made-up fix, away from a real MAVROS and a real bridge


def demo(context):
    folder = Path(tempfile.mkdtemp(prefix="geoloc-demo-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)  # the processes write there until they end
    localize = PythonLaunchDescriptionSource(str(Path(__file__).with_name("localize.launch.py")))
    paths = {"map": folder / "map", "state_file": folder / "state.json", "learned": folder}
    arguments = {name: str(path) for name, path in paths.items()} | {"bridge": "false"}

    def play(event, context):
        if context.is_shutdown:
            return None
        if event.returncode:
            raise RuntimeError("geoloc demo failed. Its last line above says why.")
        flight = {"flight": str(folder / "flight")}
        return [
            PushRosNamespace(NAMESPACE),
            IncludeLaunchDescription(localize, launch_arguments=arguments.items()),
            Node(package="geoloc_ros", executable="player", parameters=[flight], output="screen", on_exit=Shutdown()),
        ]

    geoloc = Path(get_package_prefix("geoloc_ros")) / "lib" / "geoloc_ros" / "geoloc"
    duration = context.launch_configurations["duration"]
    command = [str(geoloc), "demo", "--no-replay", "-o", str(folder), "--duration", duration]
    return [
        ExecuteProcess(cmd=command, output="screen", on_exit=play),
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("duration", default_value="60", description="Seconds of flight, up to 105."),
            DeclareLaunchArgument("rviz", default_value="false", description="Open RViz."),
            OpaqueFunction(function=demo),
        ]
    )
