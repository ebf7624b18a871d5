#!/bin/bash
# Makes .venv-ros: ROS 2 from wheels, on top of what `make install` put in .venv. Does nothing if it is up to date.
set -euo pipefail
cd "$(dirname "$0")/../.."
venv=$PWD/.venv-ros

if ! { command -v ip cmake g++ | wc -l | grep -qx 3 && test -f /usr/share/proj/egm96_15.gtx; }; then
  packages="iproute2 cmake g++ proj-data"
  [ "$(id -u)" = 0 ] || { echo "The ROS tests need: sudo apt-get install $packages" >&2; exit 1; }
  apt-get update -qq && apt-get install -y -qq --no-install-recommends $packages
fi

inputs=$({ pwd; .venv/bin/python -V; find test/ros/{setup.sh,requirements.txt,interfaces} -type f | sort | xargs cat; } | cksum)
[ "$(cat "$venv/inputs" 2>/dev/null)" = "$inputs" ] && exit

# The wheels start every Python of their venv again to set the library path, so they stay out of .venv.
.venv/bin/python -m venv --clear "$venv"
purelib='import sysconfig; print(sysconfig.get_path("purelib"))'
echo "import site; site.addsitedir('$(.venv/bin/python -c "$purelib")')" > "$("$venv/bin/python" -c "$purelib")/geoloc_venv.pth"
"$venv/bin/pip" install -q -r test/ros/requirements.txt
"$venv/bin/pip" install -q --no-deps cv-bridge==1.13.0.post0  # ROS 1's, which decodes ROS 2 images alike
# The wheels' CMake files name include folders of the machine that built them.
grep -rl /opt/python "$venv/share" --include='*.cmake' | xargs -r sed -i 's#"/opt/python[^"]*"#""#'

source test/ros/env.sh
CMAKE_PREFIX_PATH=$venv colcon --log-base "$venv/log" build --base-paths test/ros/interfaces --merge-install \
  --build-base "$venv/build" --install-base "$venv" --event-handlers console_direct- \
  --cmake-args -DBUILD_TESTING=OFF -Wno-dev
echo "$inputs" > "$venv/inputs"
