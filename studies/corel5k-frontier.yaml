# How much of Corel5k can be missing, and at what score? The missing ratios are in the search space,
# so each is an objective beside AP, and the result is a Pareto front of validation scores.
dataset: corel5k

# Final trials give test scores here, each with the parameters of the front's nearest point.
conditions:
  - {view_missing: 0.3, label_missing: 0.3, train_ratio: 0.7}
  - {view_missing: 0.5, label_missing: 0.5, train_ratio: 0.7}
  - {view_missing: 0.7, label_missing: 0.7, train_ratio: 0.7}
folds: 5

params: {preset: compact}

search:
  trials: 60
  space:
    view_missing: {low: 0, high: 0.7}
    label_missing: {low: 0, high: 0.7}
    alpha: {low: 1e-2, high: 100, log: true}
    beta: {low: 1e-3, high: 1, log: true}
    gamma: {choices: [1, 2, 3, 4]}
