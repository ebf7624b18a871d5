#!/bin/bash
# `make sim`: installs Gazebo Harmonic from conda-forge (3.5 GB), and flies the mission. The argument holds its options.
set -euo pipefail
cd "$(dirname "$0")/../.."
read -ra options <<< "$*"

bash test/ros/setup.sh
python=$PWD/.venv-ros/bin/python
if [[ " $* " != *" --no-gazebo "* ]]; then
  command -v micromamba > /dev/null || { echo "make sim needs micromamba on the PATH." >&2; exit 1; }
  if [ "$(ldconfig -p | grep -c 'libEGL_mesa\.so')" = 0 ]; then
    packages="libegl1 libegl-mesa0 libgl1-mesa-dri libglx-mesa0 libgl1"
    [ "$(id -u)" = 0 ] || { echo "Headless Gazebo needs: sudo apt-get install $packages" >&2; exit 1; }
    apt-get update -qq && apt-get install -y -qq --no-install-recommends $packages
  fi
  install() {  # FOLDER PACKAGE...
    [ "$(cat "$1/packages" 2> /dev/null)" = "$*" ] && return
    rm -rf "$1"
    micromamba create -q -y -p "$PWD/$1" --override-channels -c conda-forge "${@:2}"
    echo "$*" > "$1/packages"
  }
  install .venv-gazebo gz-sim8=8.10.0
  # Harmonic's own Python bindings are not packaged. Newer ones talk to it, but cannot share its environment.
  version=$("$python" -c 'import sys; print(*sys.version_info[:2], sep=".")')
  install .venv-gazebo-python "python=$version" gz-transport-python=15.0.2 gz-msgs-python=12.0.1
  python=$PWD/.venv-gazebo-python/bin/python
  echo "import site; site.addsitedir('$PWD/.venv-ros/lib/python$version/site-packages')" \
    > ".venv-gazebo-python/lib/python$version/site-packages/ros.pth"
fi

source test/ros/env.sh
export GZ_IP=127.0.0.1
isolated "$python" test/gazebo/mission.py "${options[@]}"
