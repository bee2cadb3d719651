rirnet_level:
  _target_: relrir_torch.models.RirNet
  sees_level: true
  width: 48
  epochs: 20
