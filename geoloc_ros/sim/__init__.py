"""The built-in world and the flight renderer."""
