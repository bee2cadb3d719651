room:
  _target_: relrir_torch.data.measured.MeasuredRooms
  name: measured
  manifest: rooms.csv
  up_to_m: null
  near_offset_m: 0.05
signal:
  _target_: relrir_torch.generate.WhiteNoise
  name: white
  duration_s: 1
  corpus: null
estimator:
  _target_: relrir_torch.identify.Wiener
  regularisation: 0.0001
  max_iterations: 16
  n_taps: null
  lead_taps: 32
  whitening: none
devices:
  _target_: relrir_torch.generate.Devices
  clock_offset_s: 0
  clock_drift_ppm: 0
  align: null
  gain_db: 0
  response_db: 0
  clipping_db: 0
  noise_slope_db: 0
  talker_db: null
  blocked_db: 0
  near_played_share: 0
n_positions: 50
n_runs: 1
snr_db: 30
decay_fit_db:
- -5
- -60
simulator: builtin
seed: 0
device: auto
out_dir: measured
cache_dir: null
model:
  ridge:
    _target_: relrir_torch.models.ProfileRidge
    strengths:
    - 3
    - 10
    - 30
    - 100
    - 300
    - 1000
logger: {}
split: folds
pretrained: null
fine_tune: false
sweep_id: sweep-2027-01-05_08-12-53_335273
