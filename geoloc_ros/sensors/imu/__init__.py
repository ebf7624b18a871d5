"""Checks of a recorded IMU against its own stamps, gravity and the recorded attitude. `check.check_imu` runs them."""
