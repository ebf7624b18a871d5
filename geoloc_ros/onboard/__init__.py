"""The one path from stamped samples to MAVLink bytes. The nodes, replay and the benchmarks all run it."""
