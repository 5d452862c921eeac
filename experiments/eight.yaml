# The paper's eight public corpora, with the default recipe.
output: runs/eight
recipe: plain
datasets: [davidson, waseem, reddit, gab, fox, hasoc2019, stormfront, hateval]
