dataset: data.npz
method: lmvcat
folds: 2
resources:
  max_concurrent: 1
params:
  width: 4
  heads: 1
  embedding_width: 4
  feedforward_width: 4
  vformer_layers: 1
  epochs: 2
conditions:
  view_missing: 0.3
  label_missing: 0.5
search:
  trials: 2
  space:
    alpha:
      low: 0.1
      high: 10
      log: true
baselines:
- prior
