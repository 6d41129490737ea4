# DM2L and the LMVCAT paper's eight comparison methods on Corel5k, with their default parameters.
# Add search.trials=20 to the command to give each method a search of its own.
name: corel5k-baselines
dataset: corel5k
conditions: {view_missing: 0.5, label_missing: 0.5, train_ratio: 0.7}
folds: {count: 5, split: holdout}  # so that adding a search keeps these folds
seed: 1   # the defaults were chosen with seed 0
method: dm2l
baselines: [naiml, glocal, c2ae, imsf, imvwl, mvl_iv, lrmmc, mvel, prior]
