_target_: relrir_torch.generate.Speech
name: speech
duration_s: 10
corpus: null # a folder, or ljspeech to download it; null is the built-in synthetic sample
