# Two corpora whose posts were rated with what they answer. measure_context.py trains this with and without the context.
output: runs/context
model: {window: 128}
datasets:
  counter_context: {split: publisher, context: context}
  convabuse: {split: publisher, context: context}
