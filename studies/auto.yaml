# A model for your data with no tuning, beside what one would write by hand. It hides nothing.
#   lmvcat-sweep auto dataset=my_data.csv
#   lmvcat-sweep refit auto --to model
name: auto
dataset: digit_scenes
folds: {count: 5, split: kfold, stratify: true}
conditions: {validation_ratio: 0.1}   # no method here needs them, but `refit` tunes thresholds there
method: auto
baselines: [logistic, lasso, extra_trees, prior]
