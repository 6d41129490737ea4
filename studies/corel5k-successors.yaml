# LMVCAT against its seven successors on Corel5k, each with a small preset that runs on a laptop.
# Add search.trials=20 to the command to give each method a search of its own.
name: corel5k-successors
dataset: corel5k
conditions: {view_missing: 0.5, label_missing: 0.5, train_ratio: 0.7}
folds: {count: 5, split: holdout}  # so that adding a search keeps these folds
seed: 2   # the presets were chosen with seed 0
params: {preset: tuned}
baselines: [dicnet, mtd, aimnet, sip, rank, drls, scsd]
