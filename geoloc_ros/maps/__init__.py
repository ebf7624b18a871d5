"""Read users' imagery, and build and open a map."""
