# Table 4 of the LMVCAT paper: five methods on five data sets, with nothing missing.
# The `paper` preset needs a GPU. Add dataset=corel5k to run one data set.
dataset:
  - corel5k
  - {path: pascal07, params: {alpha: 100, beta: 0.001}}
  - espgame
  - iaprtc12
  - mirflickr
conditions: {view_missing: 0, label_missing: 0, train_ratio: 0.7}
folds: 10

params: {preset: paper}

baselines: [c2ae, glocal, imvwl, naiml]
