"""Odometry, the filter, integrity, and the Localizer that runs them."""
