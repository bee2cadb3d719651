rirnet:
  _target_: relrir_torch.models.RirNet
  width: 48 # 0 reads the energy profile alone
  input_noise: 0
  epochs: 20
  batch_size: 128
  learning_rate: 3e-3
  weight_decay: 0.05
