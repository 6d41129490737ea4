# An ensemble of varied methods for your data. No views or labels are hidden.
#   lmvcat-sweep best dataset=my_data.csv
#   lmvcat-sweep refit best --to model
name: best
dataset: digit_scenes
folds: 3
params: {preset: tuned}
baselines:
  - kernel_ridge
  - kernel_wide: {method: kernel_ridge, params: {gamma: 1, ridge: 0.3}}   # for sparse counts
  - kernel_zscore: {method: kernel_ridge, params: {scaling: zscore, gamma: 1.25}}   # for measurements
  - dm2l
  - sip
  - rank
ensembles: best
report:
  names: {best: Best blend, kernel_wide: Wide kernel ridge, kernel_zscore: Z-score kernel ridge}
