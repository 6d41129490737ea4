dataset: one_label.npz
folds: 1
method: ridge:Ridge
search: {trials: 2, space: {penalty: {low: 0.1, high: 1000, log: true}}}
baselines:
  - prior
  - kernel_ridge: {search: null}
  - dm2l: {search: null, params: {epochs: 3}}
ensembles: best
keep_models: none
