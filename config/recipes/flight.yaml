# The shipped encoder: a small head on the first blocks of a frozen DINOv2, which keeps the view's layout.
encoder:
  backbone: vit_small_patch14_dinov2.lvd142m
  frozen: true
  depth: 4
  image_px: 154
  grid: 5
  dimensions: 32
  colour_transfer: both
loss:
  name: symmetric_dcl
augment:
  paired_turns: true
  seasons: true
  colour_target: 0.25
views:
  pairs: 16000
  held_out: 600
schedule:
  epochs: 6
  batch: 64
  learning_rate: 5.0e-3
  weight_decay: 0.05
  warm_up: 0.05
