# Train on four languages, and test on the fifth one's official test set.
output: runs/leave-one-language-out
recipe: plain
experiment: {protocol: leave_one_out}
model: {encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
datasets: [olid_a, offenseval2020_ar, offenseval2020_da, offenseval2020_el, offenseval2020_tr]
