# AIMNet, SIP and DRLS at their authors' own settings, for comparison with published scores.
# These three train on a CPU. Add folds=1 for a first look.
name: corel5k-published
dataset: corel5k
conditions: {view_missing: 0.5, label_missing: 0.5, train_ratio: 0.7}
folds: 3
keep_models: none
method: aimnet
params: {preset: paper}
baselines:
  - sip: {params: {preset: paper}}
  - drls: {params: {preset: paper}}
