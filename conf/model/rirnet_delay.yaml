rirnet_delay:
  _target_: relrir_torch.models.RirNet
  sees_delay: true
  width: 48
  epochs: 20
