# LMVCAT, its ablations and its seven successors, each at its authors' settings. For GPUs.
# The report also quotes their published scores. Add folds=1 for a first look.
name: corel5k-papers
dataset: corel5k
conditions: {view_missing: 0.5, label_missing: 0.5, train_ratio: 0.7}
folds: 10
keep_models: none
params: {preset: paper}
ablations: [vformer_only, vformer_fusion, no_graph_loss, no_view_mask, no_label_mask]
baselines:
  - dicnet: &as_published {params: {preset: paper}}
  - mtd: *as_published
  - aimnet: *as_published
  - sip: *as_published
  - rank: *as_published
  - drls: *as_published
  - scsd: *as_published
note_without_gpu: >-
  No GPU was found. Most of these networks take hours a trial on a CPU. On a laptop, run
  `lmvcat-sweep corel5k-published`, which has the three smallest.
