# Source this after setup.sh. `python` then has ROS, and `isolated COMMAND` runs with loopback as its only network.
_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export AMENT_PREFIX_PATH=$_root/.venv-ros
export PATH=$AMENT_PREFIX_PATH/bin:$PATH
# Setting what the wheels' start-up hook would set saves starting each Python twice.
LD_LIBRARY_PATH=$(printf '%s:' "$AMENT_PREFIX_PATH"/lib/python*/site-packages/ros_*.libs)$AMENT_PREFIX_PATH/lib
export LD_LIBRARY_PATH _ROS_WHEELS_BOOTSTRAP_COMPLETE=1
export FASTRTPS_DEFAULT_PROFILES_FILE=$_root/config/fastdds.xml ROS_PYTHON_CHECK_FIELDS=1 ROS_LOG_DIR=$AMENT_PREFIX_PATH/log

# Fast DDS also talks through shared memory, which a network namespace does not divide, so /dev/shm is new as well.
isolated() {
  local user=; [ "$(id -u)" = 0 ] || user=--map-root-user
  unshare $user --net --mount sh -c 'ip link set lo up && mount -t tmpfs shm /dev/shm && exec "$@"' sh "$@"
}
