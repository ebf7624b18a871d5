"""Fly without GPS by matching a camera against a map."""
