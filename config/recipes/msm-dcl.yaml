# MSM-Transformer with DCL in one direction, from drone to satellite.
base: msm-tiny
loss:
  name: dcl
