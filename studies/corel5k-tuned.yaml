# LMVCAT's tuned preset on Corel5k, with half the views and labels missing. It runs on a laptop.
name: corel5k-tuned
dataset: corel5k
conditions: {view_missing: 0.5, label_missing: 0.5, train_ratio: 0.7}
folds: 10
seed: 2   # the preset was chosen with seed 0
params: {preset: tuned}
ablations: [no_cformer, no_graph_loss, no_masks]
