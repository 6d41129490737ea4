# A script, tuned and ranked beside built-in methods.
dataset: digit_scenes
conditions: {view_missing: 0.5, label_missing: 0.5}
folds: 3
method: kernel_ridge
baselines:
  - prior
  - ridge:
      command: python main.py --data {data} --folds {folds} --out {out} --lam {lam}
      folder: script
      logits: true
      search: {trials: 4, space: {lam: {low: 1, high: 10000, log: true}}}
