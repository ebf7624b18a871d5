# CCA on two ViT-S.
base: cca
encoder:
  backbone: vit_small_patch16_224.augreg_in21k_ft_in1k
