# MSM's ablation, third row: one DaViT-tiny with a triplet loss.
base: msm-tiny
loss:
  name: triplet
  margin: 0.3 # the paper gives none
