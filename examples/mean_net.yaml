# A plain module, tuned, ablated and ranked against two baselines. It needs no download and no GPU.
dataset: digit_scenes
conditions: {view_missing: 0.5, label_missing: 0.5}
folds: 3
method: mean_net:MeanNet
params: {epochs: 15}
search: {trials: 4}
ablations: [no_masks]
baselines:
  - prior
  - dm2l: {search: null}
