"""Before flying: where on a map, and where along a plan, the camera will find itself."""
