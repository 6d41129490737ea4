# Like corel5k.yaml, but with a fifth of the search trials, because the searches share results.
name: corel5k-quick
dataset: corel5k
conditions:
  - {view_missing: [0, 0.3, 0.5, 0.7], label_missing: 0.5, train_ratio: 0.7}
  - {view_missing: 0.5, label_missing: [0, 0.3, 0.7], train_ratio: 0.7}
folds: 10
# The best epoch is about the 100th of 500. A GPU without bf16 trains in float32.
params: {preset: paper, patience: 100, precision: bf16}
search:
  sampler: gp
  share: true
  trials: 8
  space:
    alpha: {low: 1e-2, high: 100, log: true}
    beta: {low: 1e-3, high: 1, log: true}
    gamma: {choices: [1, 2, 3, 4]}
ablations:
  - no_cformer
  - no_graph_loss
  - no_masks
  - no_adaptive_fusion: &at_half {only: {view_missing: 0.5, label_missing: 0.5}}
  - no_view_mask: *at_half
  - no_label_mask: *at_half
baselines: [prior]
note_without_gpu: >-
  No GPU was found. This study trains an 81-million-parameter model for about 200 epochs a trial,
  which takes hours a trial on a CPU and months in all. On a laptop, run
  `lmvcat-sweep studies/corel5k-cpu.yaml` instead.
