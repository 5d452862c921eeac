# The paper's eight public corpora, with OLID and DynaHate. HateCheck's texts are kept out.
output: runs/all
recipe: plain
datasets: [davidson, waseem, reddit, gab, fox, stormfront, hasoc2019, hateval, olid_a, dynahate]
exclude: [hatecheck]
