"""The localizer and the autopilot bridge, beside a running camera driver and MAVROS."""

import os
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction, RegisterEventHandler
from launch.event_handlers import OnProcessExit
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription

# Each is a parameter of the nodes named. One that is left empty keeps its value from `params`, or its default.
ARGUMENTS = {
    "map": ("The map's folder. Default: where geoloc map build writes.", "localizer"),
    "image": ("The camera's topic. Default: camera/image_raw.", "localizer"),
    "start": ("LAT,LON where the aircraft stands.", "localizer"),
    "calibration": ("A file from geoloc calibrate.", "localizer"),
    "state_file": ("Where the barometer's zero is kept across a restart.", "localizer"),
    "learned": ("The folder for the calibration that is learned in flight.", "localizer"),
    "route": ("hil_gps (the default) or global_position_sensor for PX4, gps_input for ArduPilot.", "autopilot_bridge"),
    "shadow": ("true to send no position, and record the flight against the real GPS.", "localizer autopilot_bridge"),
}
RENAMED = {"image": "image_topic"}


def give_up_on_bad_input(event, context):
    """A respawn would only print the same line again."""
    if event.returncode == os.EX_CONFIG:
        raise RuntimeError(f"{event.process_name} cannot start. Its last line above says what to do.")


def nodes(context):
    given = context.launch_configurations
    config = Path(get_package_share_directory("geoloc_ros")) / "config"
    files = [Path(given["params"]).expanduser()] if given["params"] else []
    if files and not files[0].is_file():  # launch_ros would only warn, and fly with the default mount
        raise RuntimeError(f"{files[0]} does not exist. Give params:= a copy of {config / 'geoloc.yaml'}.")
    clock = {"use_sim_time": given["use_sim_time"].lower() == "true"} if given["use_sim_time"] else {}
    actions = []
    for name in ("localizer", "autopilot_bridge") if given["bridge"].lower() == "true" else ("localizer",):
        parameters = {
            RENAMED.get(argument, argument): ParameterValue(given[argument], value_type=str)
            for argument, (_, takers) in ARGUMENTS.items()
            if given[argument] and name in takers.split()
        }
        node = Node(
            package="geoloc_ros",
            executable=name,
            parameters=[*files, parameters | clock],
            additional_env={"OPENBLAS_NUM_THREADS": "1"},  # on matrices this small, more threads only spin
            output="screen",
            respawn=True,
            respawn_delay=0.2,
        )
        actions += [RegisterEventHandler(OnProcessExit(target_action=node, on_exit=give_up_on_bad_input)), node]
    if given["rviz"].lower() == "true":
        view = ["-d", str(config / "geoloc.rviz")]
        actions.append(Node(package="rviz2", executable="rviz2", arguments=view, parameters=[clock]))
    return actions


def generate_launch_description():
    either = ["true", "false", "True", "False"]
    return LaunchDescription(
        [
            *(DeclareLaunchArgument(name, default_value="", description=text) for name, (text, _) in ARGUMENTS.items()),
            DeclareLaunchArgument("params", default_value="", description="A parameter file like config/geoloc.yaml."),
            DeclareLaunchArgument("use_sim_time", default_value="", description="Use /clock.", choices=["", *either]),
            DeclareLaunchArgument("bridge", default_value="true", description="Start the bridge.", choices=either),
            DeclareLaunchArgument("rviz", default_value="false", description="Open RViz.", choices=either),
            OpaqueFunction(function=nodes),
        ]
    )
