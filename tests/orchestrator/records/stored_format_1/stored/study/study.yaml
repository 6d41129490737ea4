name: study
dataset: data.npz
conditions:
  view_missing: 0.3
  label_missing: 0.5
folds: 2
seed: 0
method: lmvcat
params:
  width: 4
  heads: 1
  embedding_width: 4
  feedforward_width: 4
  vformer_layers: 1
  epochs: 2
search:
  trials: 2
  space:
    alpha:
      low: 0.1
      high: 10.0
      log: true
baselines:
- prior
resources:
  max_concurrent: 1
keep_models: first
