defaults:
  - xgboost
  - dnn
