"""Training of registration's dense-feature network."""
