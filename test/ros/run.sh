#!/bin/bash
# Runs the tests that need real DDS, after `make install`. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."
test/ros/setup.sh
source test/ros/env.sh
isolated python -m pytest test/ros -W ignore::DeprecationWarning:lark.utils "$@"
