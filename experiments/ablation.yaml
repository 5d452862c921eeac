# Changes to the multi-task model, each against the unchanged one, on the paper's eight corpora.
output: runs/ablation
recipe: plain
datasets: [davidson, waseem, reddit, gab, fox, stormfront, hasoc2019, hateval]
model: {verdicts: [joint, mean, mv, nch]}  # as in targeted.yaml, so that the two can share the baseline's runs
experiment:
  protocol: ablation
  seeds: [0, 1, 2]
  variants:
    soft labels: {datasets.davidson.votes: [hate, offensive, neither]}
    added corpora: {datasets.olid_a: {}, datasets.dynahate: {}, exclude: [hatecheck]}
    four epochs with dropout: {trainer.max_epochs: 4, model.dropout: 0.1}
