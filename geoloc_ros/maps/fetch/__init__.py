"""Downloads imagery and elevation from tile services."""
