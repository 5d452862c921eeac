# As open.yaml, from the corpora whose licences allow commercial use. `mtlhate datasets list` gives each one's terms.
output: runs/commercial
model: {policy: [hate, abuse]}
datasets:
  davidson:
    categories:
      hate: {labels: [hate], unknown: [offensive]}
      abuse: [hate, offensive]
      profanity: {labels: [offensive], unknown: [hate]}
  fox: {}
  stormfront: {}
  dynahate: {repeat: 2, weight: 2}
  hatexplain: {}
  hatemoji_build: {}
  convabuse: {}
  surge_toxicity: {}
  context_toxicity: {}
  phrases: {}
exclude: [hatecheck, hatemoji_check, identity_templates]
training: {disguise_rate: 0.6, threshold_slack: 0.02}
