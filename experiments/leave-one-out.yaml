# Tables 5 and 6: train without one corpus, and test on all of it.
output: runs/leave-one-out
recipe: plain
experiment: {protocol: leave_one_out}
datasets: [davidson, waseem, reddit, gab, fox, stormfront, hasoc2019, hateval]
model: {verdicts: [joint, mean, mv, nch]}
