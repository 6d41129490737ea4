# How do AP and the best alpha, beta and gamma on Corel5k depend on the missing ratios?
# The ratios are part of the search space. In the report, see `score-over-ratios`,
# `parameter-effects`, `parameter-importance` and `pareto-front`.
dataset: corel5k

# Each of these conditions gets test scores, with the parameters that the search found best for it.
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
