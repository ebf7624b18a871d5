# CCA with cosine similarity in place of Euclidean distance.
base: cca
encoder:
  normalise: true
loss:
  distance: cosine
