output: runs/demo
model: {encoder: sentence-transformers/all-MiniLM-L6-v2}
datasets:
  forum: {path: forum.csv, text: post, label: label, problematic: [hate]}
  chat: {path: chat.csv, text: message, label: verdict, problematic: [abuse, hate]}
  reports: {path: reports.jsonl, text: body, label: action, problematic: [remove]}
training: {batch_size: 32}
trainer: {max_epochs: 4, devices: 1}
