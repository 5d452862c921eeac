# The corpora that `mtlhate datasets fetch` can download. Reddit and Gab are for non-commercial use.
output: runs/open
recipe: plain
datasets: [davidson, reddit, gab, fox, stormfront, dynahate]
exclude: [hatecheck]
