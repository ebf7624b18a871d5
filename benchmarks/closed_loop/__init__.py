"""Our fix feeds an autopilot's estimator, whose attitude and corrected IMU come back to us."""
