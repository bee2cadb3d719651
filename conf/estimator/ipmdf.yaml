_target_: relrir_torch.identify.Ipmdf
step_size: 1.2
final_step_size: null # a third of step_size
switch_s: 4.5
alpha: 0
block: 1024
n_taps: null # covers the room's T60
lead_taps: 32
whitening: none # emphasis or lpc
