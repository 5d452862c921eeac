# Table 6 and figure 6: single-dataset models on every other corpus, beside the leave-one-out runs.
output: runs/transfer
recipe: plain
experiment: {protocol: transfer}
datasets: [davidson, waseem, reddit, gab, fox, stormfront, hasoc2019, hateval]
model: {verdicts: [joint, mean, mv, nch]}
