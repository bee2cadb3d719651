nearest:
  _target_: relrir_torch.models.NearestNeighbour
