name: study
dataset: /tmp/lab/data.npz
conditions:
  view_missing: 0.2
  label_missing: 0.2
folds: 2
seed: 0
method: net:Net
params:
  epochs: 3
  learning_rate: 0.05
search:
  trials: 2
  space:
    weight_decay:
      low: 0.001
      high: 1.0
      log: true
versions:
- v1
metrics:
  top_hit: scoring:top_hit
baselines:
- auto
- bayes:
    method: sklearn.naive_bayes:GaussianNB
    search: null
- lmvcat:
    params:
      epochs: 2
      width: 4
      heads: 2
      embedding_width: 4
      feedforward_width: 4
    search: null
- ridge:
    command: python main.py --data {data} --folds {folds} --out {out} --lam {lam}
    folder: /tmp/lab/script
    logits: true
    params:
      lam: 10
report:
  metrics:
  - ap
  - top_hit
keep_models: first
