# Tables 1 to 3 of the LMVCAT paper: AP, 1-RL and AUC of nine methods on five data sets, with half
# the views and half the labels missing. The `paper` preset needs a GPU.
# Add dataset=corel5k to run one data set.
dataset:
  - corel5k
  - {path: pascal07, params: {alpha: 100, beta: 0.001}}
  - espgame
  - iaprtc12
  - mirflickr
conditions: {view_missing: 0.5, label_missing: 0.5, train_ratio: 0.7}
folds: 10

params: {preset: paper}

# Like the paper, this study searches nothing: every baseline keeps its defaults.
baselines: [lrmmc, mvl_iv, mvel, imsf, c2ae, glocal, imvwl, naiml]
