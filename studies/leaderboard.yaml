# Every method on the same folds: once with its defaults, and once after a search of six trials.
# Add your own data sets with 'dataset=[emotions, yeast, mine.mat]'.
name: leaderboard
dataset: [emotions, yeast]
conditions: {view_missing: 0.3, label_missing: 0.5, train_ratio: 0.7}
folds: 3
seed: 2   # the defaults were chosen with seed 0
keep_models: none
method: lmvcat
baselines:
  - dicnet
  - mtd
  - aimnet
  - sip
  - rank
  - drls
  - scsd
  - kernel_ridge
  - dm2l
  - naiml
  - glocal
  - c2ae
  - imsf
  - imvwl
  - mvl_iv
  - lrmmc
  - mvel
  - logistic
  - lasso
  - extra_trees
  - auto   # it has nothing to search
  - prior
  # The first candidate of gp is the method's defaults.
  - LMVCAT, searched: {method: lmvcat, search: &budget {sampler: gp, trials: 6}}
  - DICNet, searched: {method: dicnet, search: *budget}
  - MTD, searched: {method: mtd, search: *budget}
  - AIMNet, searched: {method: aimnet, search: *budget}
  - SIP, searched: {method: sip, search: *budget}
  - RANK, searched: {method: rank, search: *budget}
  - DRLS, searched: {method: drls, search: *budget}
  - SCSD, searched: {method: scsd, search: *budget}
  - Kernel ridge, searched: {method: kernel_ridge, search: *budget}
  - DM2L, searched: {method: dm2l, search: *budget}
  - NAIML, searched: {method: naiml, search: *budget}
  - GLOCAL, searched: {method: glocal, search: *budget}
  - C2AE, searched: {method: c2ae, search: *budget}
  - iMSF, searched: {method: imsf, search: *budget}
  - iMvWL-style, searched: {method: imvwl, search: *budget}
  - MVL-IV-style, searched: {method: mvl_iv, search: *budget}
  - lrMMC-style, searched: {method: lrmmc, search: *budget}
  - MvEL-inspired, searched: {method: mvel, search: *budget}
  - Logistic regression, searched: {method: logistic, search: *budget}
  - Lasso, searched: {method: lasso, search: *budget}
  - Extra trees, searched: {method: extra_trees, search: *budget}
