# wandb sweep dashboards/sweep.yaml, then wandb agent <the id that it prints>, from the project's root.
project: relrir_torch # where jobs log without an agent, and where the dashboard looks
program: scripts/train.py
method: grid
metric:
  name: validation_error_pct/xgboost # never the test error: the best of many would flatter
  goal: minimize
parameters:
  room:
    values: [small, medium, large]
  signal:
    values: [white, speech]
  estimator.step_size:
    values: [0.1, 0.3, 0.5]
command:
  - ${env}
  - python
  - ${program}
  - logger.mode=online
  - ${args_no_hyphens}
