# Table 7 and figure 8a: multi-task against single-dataset, on each corpus's own test split.
output: runs/targeted
recipe: plain
split_seed: 0
experiment: {protocol: targeted, seeds: [0, 1, 2]}
datasets: [davidson, waseem, reddit, gab, fox, stormfront, hasoc2019, hateval]
model: {verdicts: [joint, mean, mv, nch]}
