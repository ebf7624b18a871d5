"""One error-state Kalman filter for the aircraft's motion and its sensors' errors."""
