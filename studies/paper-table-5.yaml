# Table 5 of the LMVCAT paper: its ablations, on two data sets. The `paper` preset needs a GPU.
dataset: [corel5k, espgame]
conditions: {view_missing: 0.5, label_missing: 0.5, train_ratio: 0.7}
folds: 10

params: {preset: paper}

ablations:            # the paper's row; `full` is V+A+C+G
  - vformer_only      # V
  - vformer_fusion    # V+A
  - no_graph_loss     # V+A+C
  - no_view_mask      # w/o view mask
  - no_label_mask     # w/o label mask
