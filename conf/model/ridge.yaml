ridge:
  _target_: relrir_torch.models.ProfileRidge
  strengths: [3, 10, 30, 100, 300, 1000]
