# As leave-one-out.yaml, with OLID and DynaHate always in training.
output: runs/leave-one-out-added
recipe: plain
experiment:
  protocol: leave_one_out
  targets: [davidson, waseem, reddit, gab, fox, stormfront, hasoc2019, hateval]
datasets: [davidson, waseem, reddit, gab, fox, stormfront, hasoc2019, hateval, olid_a, dynahate]
exclude: [hatecheck]
model: {verdicts: [joint, mean, mv, nch]}
