<?xml version="1.0"?>
<package format="3">
  <name>geoloc_ros</name>
  <version>0.1.0</version>
  <description>Fly without GPS by matching a camera against a map.</description>
  <maintainer email="maintainers@example.org">geoloc_ros maintainers</maintainer>
  <license>Apache-2.0</license>
  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
