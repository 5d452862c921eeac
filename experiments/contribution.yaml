# How much each of the paper's eight corpora helps or hurts each other one.
output: runs/contribution
recipe: plain
experiment: {protocol: contribution, seeds: [0, 1, 2]}
datasets: [davidson, waseem, reddit, gab, fox, stormfront, hasoc2019, hateval]
model: {verdicts: [joint, mean, mv, nch]}
