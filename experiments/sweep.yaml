# wandb sweep experiments/sweep.yaml, then `wandb agent` with the id that it prints.
# Each trial gets its own folder, runs/sweep/<run id>.
project: mtlhate
program: mtlhate
method: bayes
metric: {name: validation/best_macro_f1, goal: maximize}
parameters:
  training.learning_rate: {distribution: log_uniform_values, min: 0.00002, max: 0.0005}
  training.class_balance: {values: [0.25, 0.5, 0.75]}
  training.batch_size: {values: [32, 64, 128]}
command:
  - ${program}
  - train
  - experiments/open.yaml
  - output=runs/sweep
  - wandb.mode=online
  - ${args_no_hyphens}
