# MSM-Transformer on DaViT-small.
base: msm-tiny
encoder:
  backbone: davit_small.msft_in1k
