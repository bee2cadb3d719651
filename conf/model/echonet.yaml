echonet:
  _target_: relrir_torch.models.EchoNet
  width: 32
  n_members: 4 # networks, whose answers are averaged
  input_noise: 0.8
  reads_known_db: false # true needs estimator=bayes
  epochs: 12
  batch_size: 256
  learning_rate: 4e-3
  weight_decay: 0.1
