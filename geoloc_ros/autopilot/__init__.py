"""From an estimate to a MAVLink frame."""
