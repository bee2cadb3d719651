_target_: relrir_torch.generate.AnySound
name: anything
duration_s: 4
shortest_s: 2 # apart from the short sounds, of 0.1 to 1 s
speech_share: 0.3
music_share: 0.1
probe_share: 0.4 # sweeps, codes and bursts; the rows that are left play noise
corpus: null # a folder, or ljspeech to download it; null is the built-in synthetic sample
