# HateXplain's rationales as spans. Four in ten of its posts are normal, and have none.
output: runs/rationales
datasets:
  hatexplain_spans: {split: publisher}
training: {batch_size: 32}
trainer: {max_epochs: 1}
