# LMVCAT with one more loss, against the same model without it. It needs no download and no GPU.
dataset: digit_scenes
conditions: {view_missing: 0.5, label_missing: 0.5}
folds: 3
method: agreeing:Agreeing
params: {width: 48, embedding_width: 64, feedforward_width: 64, learning_rate: 5e-3, epochs: 15}
search:
  trials: 4
  space:
    agreement: {low: 1e-3, high: 1, log: true}
ablations:
  - no_agreement: {params: {agreement: 0}}
