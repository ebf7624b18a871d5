# UNTRIED: this workflow has never run on GitHub.
name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.12"] # Humble's and Jazzy's
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: |
            setup.py
            test/ros/requirements.txt
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends iproute2 cmake g++ proj-data
      - name: Let the DDS tests make their network namespace
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # The tests on real flights skip, as their data is not in the repository.
      - run: make test

  ros:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy]
    steps:
      - uses: actions/checkout@v4
      - run: docker build --build-arg ROS_DISTRO=${{ matrix.distro }} -t geoloc_ros .
      - name: Play the built-in flight on an official ROS install
        run: |
          docker run --rm geoloc_ros ros2 launch geoloc_ros demo.launch.py duration:=20 | tee demo.log
          grep -q 'localizer\]: fix' demo.log
