_target_: relrir_torch.generate.InaudibleProbe
name: inaudible
duration_s: 8
corpus: null # unused; here so that a sweep over signals can set it
