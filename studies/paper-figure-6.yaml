# Figure 6 of the LMVCAT paper: the alpha-beta surface and the gamma curve, as validation scores on
# one fold. We chose the grids to span the ranges that the paper's text calls best.
# The `paper` preset needs a GPU.
dataset:
  - corel5k
  - {path: pascal07, params: {alpha: 100, beta: 0.001}}
conditions: {view_missing: 0.5, label_missing: 0.5, train_ratio: 0.7}
folds: 1

params: {preset: paper}

sensitivity:
  alpha-beta:
    alpha: [0.1, 1, 5, 10, 100]
    beta: [0.001, 0.01, 0.05, 0.1, 0.5, 1]
  gamma:
    gamma: [1, 2, 3, 4, 5]
