"""Recorded flights in, results and a report out."""
