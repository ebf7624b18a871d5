# CCA at the data set's own 512 pixels.
base: cca
encoder:
  image_px: 512
