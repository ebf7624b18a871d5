"""Whole flights drawn at random, and scored by what the autopilot would be sent."""
