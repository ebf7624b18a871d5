"""Thin rclpy adapters: the only code that imports ROS."""
