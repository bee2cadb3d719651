_target_: relrir_torch.generate.WhiteNoise
name: white
duration_s: 8
corpus: null # only for an interfering talker
