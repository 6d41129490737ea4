dataset: data.npz
conditions: {view_missing: 0.2, label_missing: 0.3}
folds: {count: 2, split: kfold}
method: ridge:Ridge
search:
  trials: 3
  sampler: gp
  confirm: 2
  per_fold: true
  space: {penalty: {low: 0.1, high: 1000, log: true}}
baselines:
  - kernel_ridge: {search: null}
  - sip: {search: null, params: {epochs: 2, width: 4}}
  - other: {predictions: scores.csv}
ensembles: best
