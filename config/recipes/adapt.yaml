# geoloc-train adapt: tunes an encoder's head to one area, in minutes on a CPU.
# The encoder and the rest of the loss are those of the checkpoint that it starts from.
loss:
  temperature: 0.01 # where the shipped encoder's ended
augment:
  seasons: true
  colour_target: 0.1
views:
  pairs: 1500
  held_out: 300
schedule:
  epochs: 4
  batch: 64
  learning_rate: 2.0e-4
  warm_up: 0.1
  look_alikes: 3
