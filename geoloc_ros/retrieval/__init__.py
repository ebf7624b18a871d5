"""Which part of the map is this? Colour transfer, the encoder and the gallery."""
