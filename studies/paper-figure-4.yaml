# Figure 4 of the LMVCAT paper: one missing ratio varies while the other stays at 0.5.
# The paper's text does not list its ratios, so we chose these.
# The `paper` preset needs a GPU.
dataset: corel5k
conditions:
  - {view_missing: [0, 0.3, 0.5, 0.7], label_missing: 0.5, train_ratio: 0.7}
  - {view_missing: 0.5, label_missing: [0, 0.3, 0.7], train_ratio: 0.7}
folds: 10

params: {preset: paper}
