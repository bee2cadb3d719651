_target_: relrir_torch.identify.Oracle
n_taps: null # covers the room's T60
lead_taps: 32
