_target_: relrir_torch.identify.Bayes
n_iterations: 6
n_taps: null # covers the room's T60
lead_taps: 32
whitening: none # emphasis or lpc
