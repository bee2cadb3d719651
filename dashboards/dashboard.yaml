# python scripts/dashboard.py ENTITY saves this as a view of the W&B project.
name: Distance errors
sections:
  - title: By room
    by: room.name
    metrics: &errors
      - relative_error_pct/xgboost
      - relative_error_pct/dnn
      - relative_error_pct/gcc_phat
      - relative_error_pct/first_arrival
      - relative_error_pct/mean
  - title: By signal
    by: signal.name
    metrics: *errors
  - title: By step size
    by: estimator.step_size
    metrics: *errors
