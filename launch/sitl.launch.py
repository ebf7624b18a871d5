"""A world from `geoloc world`, PX4's simulator with a downward camera and no GPS, MAVROS, and our nodes."""

import atexit
import shutil
import tempfile
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, ExecuteProcess, IncludeLaunchDescription, OpaqueFunction, Shutdown
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

from geoloc_ros.sim.sitl import prepare
from launch import LaunchDescription

FCU_URL = "udp://127.0.0.1:14540@127.0.0.1:14580"
# PX4 stamps in Gazebo's time already. Set while MAVROS runs, as its 2.15 releases ignore parameter files.
PASS_STAMPS = "until ros2 param set /mavros/time timesync_mode PASSTHROUGH; do sleep 2; done"


def sitl(context):
    given = context.launch_configurations
    mavros = Path(get_package_share_directory("mavros")) / "launch"
    scratch = Path(tempfile.mkdtemp(prefix="geoloc-sitl-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)  # the processes write there until they end
    setup = prepare(Path(given["px4"]), Path(given["world"]), scratch)
    gazebo = ["gz", "sim", "-r", *([] if given["gui"] == "true" else ["-s", "--headless-rendering"]), str(setup.world)]
    bridged = [
        "/clock@rosgraph_msgs/msg/Clock[gz.msgs.Clock",
        f"{setup.camera}/camera_info@sensor_msgs/msg/CameraInfo[gz.msgs.CameraInfo",
    ]
    ours = {
        "image": f"{setup.camera}/image",
        "start": setup.start,
        "state_file": str(scratch / "state.json"),  # a simulated barometer's zero must not reach a real flight
        "learned": str(scratch),  # nor a simulated camera's calibration
        "use_sim_time": "true",
    }
    common = {"additional_env": setup.environment, "output": "screen", "on_exit": Shutdown()}
    return [
        ExecuteProcess(cmd=gazebo, **common),
        ExecuteProcess(cmd=setup.px4, **common),
        Node(package="ros_gz_bridge", executable="parameter_bridge", arguments=bridged, **common),
        Node(package="ros_gz_image", executable="image_bridge", arguments=[ours["image"]], **common),
        Node(
            package="mavros",
            executable="mavros_node",
            namespace="mavros",
            parameters=[
                mavros / "px4_pluginlists.yaml",
                mavros / "px4_config.yaml",
                {"fcu_url": FCU_URL, "gcs_url": "", "use_sim_time": True},
            ],
            **common,
        ),
        ExecuteProcess(cmd=["sh", "-c", PASS_STAMPS], name="timesync"),
        IncludeLaunchDescription(
            PythonLaunchDescriptionSource(str(Path(__file__).with_name("localize.launch.py"))),
            launch_arguments=ours.items(),
        ),
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("world", description="A folder from geoloc world."),
            DeclareLaunchArgument("px4", default_value="~/PX4-Autopilot", description="A built checkout of PX4."),
            DeclareLaunchArgument("map", default_value="", description="Default: where geoloc map build writes."),
            DeclareLaunchArgument("gui", default_value="true", description="Show Gazebo.", choices=["true", "false"]),
            OpaqueFunction(function=sitl),
        ]
    )
