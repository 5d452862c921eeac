# One model for English, Arabic, Danish, Greek and Turkish.
output: runs/multilingual
recipe: plain
model: {encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
datasets: [olid_a, offenseval2020_ar, offenseval2020_da, offenseval2020_el, offenseval2020_tr]
