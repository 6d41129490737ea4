name: study
dataset: data.npz
conditions:
  view_missing: 0.2
  label_missing: 0.3
folds:
  count: 2
  split: kfold
seed: 0
method: ridge:Ridge
params: {}
search:
  trials: 3
  sampler: gp
  space:
    penalty:
      low: 0.1
      high: 1000.0
      log: true
  confirm: 2
  per_fold: true
baselines:
- kernel_ridge:
    search: null
- sip:
    params:
      epochs: 2
      width: 4
    search: null
- other:
    predictions: scores.csv
ensembles: best
keep_models: first
