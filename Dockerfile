# UNTRIED: this file has never been built. Its steps are the ROS install of the README.
#   docker build -t geoloc_ros .
#   docker run --net=host --ipc=host -v ~/.local/share/geoloc_ros:/root/.local/share/geoloc_ros geoloc_ros
ARG ROS_DISTRO=jazzy
FROM ros:${ROS_DISTRO}-ros-base
SHELL ["/bin/bash", "-c"]
WORKDIR /ws

COPY package.xml src/geoloc_ros/
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv \
    && rosdep update && rosdep install -y --from-paths src --ignore-src \
    && rm -rf /var/lib/apt/lists/*

# cv_bridge is built against numpy 1. PyTorch's own index has a build without CUDA.
RUN python3 -m venv --system-site-packages .venv \
    && .venv/bin/pip install --no-cache-dir "numpy<2" \
    && .venv/bin/pip install --no-cache-dir torch torchvision --index-url https://download.pytorch.org/whl/cpu
COPY . src/geoloc_ros
RUN .venv/bin/pip install --no-cache-dir "numpy<2" ./src/geoloc_ros && .venv/bin/pip uninstall -y geoloc_ros \
    && source /opt/ros/$ROS_DISTRO/setup.bash && .venv/bin/python -m colcon build

ENTRYPOINT ["/bin/bash", "-c", "source /ws/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "geoloc_ros", "localize.launch.py"]
