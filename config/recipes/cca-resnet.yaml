# CCA on two ResNet-50s.
base: cca
encoder:
  backbone: resnet50.a1_in1k
