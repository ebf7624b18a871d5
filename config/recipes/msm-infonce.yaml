# MSM-Transformer with InfoNCE in place of Symmetric DCL.
base: msm-tiny
loss:
  name: infonce
