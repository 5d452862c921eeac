# Figure 8b: the target's macro-F1 as other corpora are added in a random order.
output: runs/scaling
recipe: plain
split_seed: 0
experiment: {protocol: scaling, seeds: [0, 1, 2]}
datasets: [davidson, waseem, reddit, gab, fox, stormfront, hasoc2019, hateval]
model: {verdicts: [joint, mean, mv, nch]}
