# LMVCAT's compact preset on Corel5k, with half the views and labels missing. It runs on a laptop.
name: corel5k-cpu
dataset: corel5k
conditions: {view_missing: 0.5, label_missing: 0.5, train_ratio: 0.7}
folds: 5
params: {preset: compact}
search:
  trials: 20
  space:
    alpha: {low: 1e-2, high: 100, log: true}
    beta: {low: 1e-3, high: 1, log: true}
    gamma: {choices: [1, 2, 3, 4]}
ablations: [no_cformer, no_graph_loss, no_adaptive_fusion, no_view_mask, no_label_mask, no_masks]
baselines: [prior]
