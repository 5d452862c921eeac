# SemEval-2021 Task 5: mark the characters that make a comment toxic. The window holds nearly every comment whole.
output: runs/spans
model: {window: 256}
datasets: [toxic_spans]
training: {batch_size: 32}
trainer: {max_epochs: 2}
