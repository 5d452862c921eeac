# As targeted.yaml, with OLID and DynaHate in the multi-task run.
output: runs/targeted-added
recipe: plain
split_seed: 0
experiment:
  protocol: targeted
  seeds: [0, 1, 2]
  targets: [davidson, waseem, reddit, gab, fox, stormfront, hasoc2019, hateval]
datasets: [davidson, waseem, reddit, gab, fox, stormfront, hasoc2019, hateval, olid_a, dynahate]
exclude: [hatecheck]
