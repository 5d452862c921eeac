# The README's detector, from corpora that `mtlhate datasets fetch` downloads. Some of them forbid commercial use.
output: runs/open
model: {policy: [hate, abuse]}
datasets:
  davidson:
    # Its annotators called most sexist posts merely offensive, so that label does not rule out hate.
    categories:
      hate: {labels: [hate], unknown: [offensive]}
      abuse: [hate, offensive]
      profanity: {labels: [offensive], unknown: [hate]}
  reddit: {}
  gab: {}
  fox: {}
  stormfront: {}
  dynahate: {repeat: 2, weight: 3}  # its near-identical pairs teach what keywords cannot
  hatexplain: {}
  hatemoji_build: {}
  tweeteval_offensive: {}
  md_agreement: {}
  convabuse: {}
  counter_context: {}
  surge_toxicity: {}
  context_toxicity: {}
  phrases: {}
exclude: [hatecheck, hatemoji_check, identity_templates]
training: {disguise_rate: 0.6, threshold_slack: 0.02, backward_share: 0.3}
