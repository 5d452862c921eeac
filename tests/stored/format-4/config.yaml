output: run
seed: 0
recipe: default
data_dir: data
cache_dir: cache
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
datasets:
  chat:
    path: chat.csv
    huggingface: null
    subset: null
    revision: null
    module: null
    text: message
    label: verdict
    problematic:
    - abuse
    - hate
    labels: null
    split: null
    group: null
    weight: 1.0
    encoding: utf-8
    quoted: null
    header: true
    sheet: null
    parent: null
    parent_labels: null
    least_confidence: null
    most_deviation: null
    task: null
    votes: null
    auxiliary: false
    head: null
    loss:
      class_path: focal
      init_args: {}
    categories:
      abuse:
      - abuse
      - hate
    target: null
  kind:
    path: chat.csv
    huggingface: null
    subset: null
    revision: null
    module: null
    text: message
    label: verdict
    problematic: null
    labels:
      neutral: null
    split: null
    group: null
    weight: 1.0
    encoding: utf-8
    quoted: null
    header: true
    sheet: null
    parent: chat
    parent_labels: null
    least_confidence: null
    most_deviation: null
    task: null
    votes: null
    auxiliary: false
    head: null
    loss: null
    categories: null
    target: null
  flags:
    path: chat.csv
    huggingface: null
    subset: null
    revision: null
    module: null
    text: message
    label:
    - verdict
    problematic: null
    labels:
      neutral: '0'
      abuse: '0'
      hate: '1'
    split: null
    group: null
    weight: 1.0
    encoding: utf-8
    quoted: null
    header: true
    sheet: null
    parent: chat
    parent_labels: null
    least_confidence: null
    most_deviation: null
    task:
      class_path: multilabel
      init_args: {}
    votes: null
    auxiliary: false
    head: null
    loss: null
    categories: null
    target: null
  rating:
    path: chat.csv
    huggingface: null
    subset: null
    revision: null
    module: null
    text: message
    label: verdict
    problematic: null
    labels:
      neutral: '1'
      abuse: '3'
      hate: '5'
    split: null
    group: null
    weight: 1.0
    encoding: utf-8
    quoted: null
    header: true
    sheet: null
    parent: chat
    parent_labels: null
    least_confidence: null
    most_deviation: null
    task:
      class_path: regression
      init_args: {}
    votes: null
    auxiliary: false
    head: null
    loss: null
    categories: null
    target: null
exclude: {}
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
trainer:
  gradient_clip_val: 1.0
  max_epochs: 1
  accelerator: cpu
  precision: 32-true
wandb:
  mode: disabled
  project: null
  entity: null
  name: null
  group: null
  tags: []
  log_model: false
  log_errors: 0
