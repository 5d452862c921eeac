tasks:
- task: single_label
  name: chat
  labels:
  - abuse
  - hate
  - neutral
  problematic:
  - abuse
  - hate
  parent: null
  parent_labels: []
  head: null
- task: single_label
  name: kind
  labels:
  - abuse
  - hate
  problematic: []
  parent: chat
  parent_labels:
  - abuse
  - hate
  head: null
- task: multilabel
  name: flags
  labels:
  - verdict
  problematic: []
  parent: chat
  parent_labels:
  - abuse
  - hate
  head: null
  thresholds: {}
- task: regression
  name: rating
  labels:
  - verdict
  problematic: []
  parent: chat
  parent_labels:
  - abuse
  - hate
  head: null
  means:
  - 2.52
  deviations:
  - 1.6144508703900613
model:
  encoder: encoder
  cleaning: light
  window: 24
  by_sentence: true
  pooling: mean
  dropout: 0.0
  head_layers: 1
  head_width: 512
  verdicts:
  - joint
  - mean
  - mv
  - nch
  categories: true
  policy:
  - abuse
  init: null
  trust_code: false
  lora: null
training:
  batch_size: 64
  batch_of: all
  most_posts: null
  tokens_per_pass: null
  learning_rate: 0.001
  head_learning_rate: 0.001
  schedule: linear
  weight_decay: 0.01
  freeze_embeddings: true
  freeze_layers: 0
  gradient_checkpointing: false
  oversample: false
  class_balance: 0.5
  dataset_balance: 0.5
  tune_threshold: true
  select_on: []
  nch_epochs: 10
  checkpoint_minutes: 10.0
  accelerate: auto
  long_posts: worst
  join_rate: 0.15
  disguise_rate: 0.1
  weighting:
    class_path: uncertainty
    init_args: {}
  sampler: null
seed: 0
categories:
- abuse
losses:
  chat:
    class_path: focal
    init_args: {}
weighting:
  class_path: uncertainty
  init_args: {}
