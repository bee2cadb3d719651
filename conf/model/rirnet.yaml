rirnet:
  _target_: relrir_torch.models.RirNet
  width: 32 # 0 reads the energy profile alone
  epochs: 24
  batch_size: 64
  learning_rate: 3e-3
  weight_decay: 0.05
