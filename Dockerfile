# UNTRIED: this file has never been built. Its steps are those of docs/install.md, which also says how to run it.
ARG ROS_DISTRO=jazzy
FROM ros:${ROS_DISTRO}-ros-base
SHELL ["/bin/bash", "-c"]
WORKDIR /ws

COPY package.xml src/geoloc_ros/
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv \
    && rosdep update --rosdistro "$ROS_DISTRO" && rosdep install -y --from-paths src --ignore-src \
    && rm -rf /var/lib/apt/lists/*

ENV PIP_NO_CACHE_DIR=1
RUN python3 -m venv .venv && .venv/bin/pip install --upgrade pip \
    && .venv/bin/pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
COPY . src/geoloc_ros
RUN .venv/bin/pip install "numpy<2" "setuptools<80" ./src/geoloc_ros && .venv/bin/pip uninstall -y geoloc_ros \
    && python3 -m venv --system-site-packages .venv \
    && source "/opt/ros/$ROS_DISTRO/setup.bash" && .venv/bin/python -m colcon build

ENTRYPOINT ["/bin/bash", "-c", "source /ws/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "geoloc_ros", "localize.launch.py"]
