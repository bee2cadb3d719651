_target_: relrir_torch.generate.VariedSound
name: varied
duration_s: 6
shortest_s: 2
speech_share: 0.6 # the other rows play noise
corpus: null # a folder, or ljspeech to download it; null is the built-in synthetic sample
