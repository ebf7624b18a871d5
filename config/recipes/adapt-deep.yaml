# geoloc-train adapt --deep: tunes the backbone too, for a GPU.
base: adapt
encoder:
  frozen: false
views:
  pairs: 20000
  held_out: 1000
schedule:
  epochs: 5
  batch: 128
  learning_rate: 2.0e-5
