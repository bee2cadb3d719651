_target_: relrir_torch.identify.Ipnlms
step_size: 0.3
final_step_size: null # a third of step_size
switch_s: 4.5
step_sizes: null # replaces those three: a list with one for each n_taps samples, or learnt
alpha: 0
delta: null # follows the signal's power
eps: 1e-6
n_taps: null # covers the room's T60
lead_taps: 32
whitening: auto # lpc for speech, otherwise none; or emphasis
backend: auto
