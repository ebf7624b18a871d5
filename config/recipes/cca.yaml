# CCA: two DeiT-S, colour transfer, and the piecewise soft-margin triplet loss.
encoder:
  backbone: deit_small_distilled_patch16_224.fb_in1k
  shared: false
  image_px: 256
  dimensions: 1000
  normalise: false # as the text has it; the authors' code normalises
  colour_transfer: drone # toward the training set's statistics, never toward the query's own tile
loss:
  name: piecewise_triplet
  distance: euclidean
  alpha: 20
  beta: 0.01
  margin: 0.8
augment:
  satellite_turns: true
schedule:
  epochs: 40 # the paper gives no schedule
  batch: 32
  learning_rate: 1.0e-5
  weight_decay: 5.0e-4
  warm_up: 0
  cosine: false
