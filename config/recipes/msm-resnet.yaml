# MSM's ablation, first row: two ResNet-50s with a triplet loss.
base: msm-separate
encoder:
  backbone: resnet50.a1_in1k
