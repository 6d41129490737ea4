# `auto`, a model with no tuning, against plain baselines. No views or labels are hidden.
#   lmvcat-sweep auto dataset=my_data.csv
#   lmvcat-sweep refit auto --to model
name: auto
dataset: digit_scenes
folds: {count: 5, split: kfold, stratify: true}
conditions: {validation_ratio: 0.1}   # `refit` tunes thresholds on the validation rows
method: auto
baselines: [logistic, lasso, extra_trees, prior]
