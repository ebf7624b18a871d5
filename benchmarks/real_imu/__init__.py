"""Real inertial logs, with frames rendered along their smoothed paths."""
