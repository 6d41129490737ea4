# Figure 5 of the LMVCAT paper: the fraction of training rows varies. The paper's text does not list
# its fractions, so we chose these. The `paper` preset needs a GPU.
dataset: [corel5k, mirflickr]
conditions: {view_missing: 0.5, label_missing: 0.5, train_ratio: [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]}
folds: 10

params: {preset: paper}
