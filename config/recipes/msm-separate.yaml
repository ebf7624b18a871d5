# MSM's ablation, second row: two DaViT-tiny with a triplet loss.
base: msm-triplet
encoder:
  shared: false
