"""Where exactly? Dense features, correlation and the camera's pose."""
