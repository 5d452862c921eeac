# A detector with categories, from fourteen corpora that `mtlhate datasets fetch` downloads. Some forbid commercial use.
output: runs/categories
model: {policy: [hate, abuse]}
datasets:
  - davidson
  - reddit
  - gab
  - fox
  - stormfront
  - dynahate
  - hatexplain
  - hatemoji_build
  - tweeteval_offensive
  - md_agreement
  - convabuse
  - counter_context
  - surge_toxicity
  - context_toxicity
exclude: [hatecheck, hatemoji_check, identity_templates]
