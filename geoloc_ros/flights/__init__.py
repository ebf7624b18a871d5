"""Recorded flights in, results and report out."""
