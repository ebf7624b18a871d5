# MSM-Transformer: one DaViT-tiny for both views, with Symmetric DCL.
encoder:
  backbone: davit_tiny.msft_in1k
  image_px: 224
  dimensions: 1000
loss:
  name: symmetric_dcl
  gamma: 0.5
  attraction: 1.0 # the paper gives no value for λ
  temperature: 0.07 # nor for τ, which is learned from here
augment:
  paired_turns: true
  dropout: 0.3
  jitter: 0.15
schedule:
  epochs: 40
  batch: 128
  learning_rate: 1.0e-4 # the paper prints 0.01, which is 10 to 100 times what its peers use with AdamW
  weight_decay: 5.0e-4
