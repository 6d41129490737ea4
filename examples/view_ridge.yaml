# A solver of your own, searched and ablated. It needs no download and no GPU.
dataset: digit_scenes
conditions: {view_missing: 0.3, label_missing: 0.5}
folds: 2
method: view_ridge:ViewRidge
search: {trials: 3}
ablations: [no_label_mask]
baselines: [prior, dm2l]
