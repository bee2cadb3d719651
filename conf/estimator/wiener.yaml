_target_: relrir_torch.identify.Wiener
regularisation: 1e-4
max_iterations: 16
n_taps: null # covers the room's T60
lead_taps: 32
whitening: none # emphasis or lpc
