"""Stamped samples, clocks and the barometer's zero: what flight and replay share before the localiser."""
