name: one_label
dataset: one_label.npz
conditions:
  view_missing: 0.0
  label_missing: 0.0
  train_ratio: 0.7
folds: 1
seed: 0
method: ridge:Ridge
params: {}
search:
  trials: 2
  space:
    penalty:
      low: 0.1
      high: 1000.0
      log: true
baselines:
- prior
- kernel_ridge:
    search: null
- dm2l:
    params:
      epochs: 3
    search: null
ensembles: best
keep_models: none
