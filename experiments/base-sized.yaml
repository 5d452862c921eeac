# A base-sized multi-task model on each corpus's own test split, with intervals over seeds.
output: runs/base-sized
recipe: plain
experiment: {protocol: ablation, seeds: [0, 1, 2]}
datasets: [davidson, waseem, reddit, gab, fox, stormfront, hasoc2019, hateval]
model: {encoder: FacebookAI/roberta-base}
