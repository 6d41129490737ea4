# A small but complete study: a search, ablations and a baseline. It needs no download and no GPU.
name: demo
dataset: digit_scenes   # constructed: scenes composed from scikit-learn's handwritten digits
conditions: {view_missing: 0.5, label_missing: 0.5, train_ratio: 0.7}
folds: 3
params:
  preset: compact
  width: 48
  embedding_width: 64
  feedforward_width: 64
  vformer_layers: 1
  learning_rate: 5e-3
  epochs: 15
search:
  trials: 8
  space:
    alpha: {low: 1e-2, high: 100, log: true}
    beta: {low: 1e-3, high: 1, log: true}
    gamma: {choices: [1, 2, 3, 4]}
ablations: [no_cformer, no_graph_loss, no_masks]
baselines: [prior]
