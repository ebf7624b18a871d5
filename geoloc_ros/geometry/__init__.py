"""Cameras, attitude, geodesy, terrain and rectification."""
