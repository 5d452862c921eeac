# The base-sized model of offenseval.yaml alone, on OLID's three levels, with intervals over seeds.
output: runs/olid
recipe: plain
split_seed: 0
datasets: [olid_a, olid_b, olid_c]
experiment:
  protocol: compare
  seeds: [0, 1, 2]
  models:
    RoBERTa-base: {model: FacebookAI/roberta-base, train: [olid_a, olid_b, olid_c]}
