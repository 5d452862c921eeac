# As categories.yaml, from the corpora whose licences allow commercial use. `mtlhate datasets list` gives each one's terms.
output: runs/commercial
model: {policy: [hate, abuse]}
datasets: [davidson, fox, stormfront, dynahate, hatexplain, hatemoji_build, convabuse, surge_toxicity, context_toxicity]
exclude: [hatecheck, hatemoji_check, identity_templates]
