room:
  _target_: relrir_torch.generate.FixedRoom
  name: small
  size_m:
  - 5
  - 3.5
  - 2.5
  t60_s: 0.15
  t60_model: image
  reflection: null
  speaker_m:
  - 1.2
  - 1.1
  - 0.9
  near_offset_m: 0.05
  margin_m: 0.3
  wearable_m: null
signal:
  _target_: relrir_torch.generate.WhiteNoise
  name: white
  duration_s: 3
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
  clock_offset_s: 0.5
  clock_drift_ppm: 80
  align: null
  gain_db: 20
  response_db: 4
  clipping_db: 3
  noise_slope_db: -3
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
out_dir: rirnet
cache_dir: null
model:
  rirnet:
    _target_: relrir_torch.models.RirNet
    width: 48
    input_noise: 0
    epochs: 1
    batch_size: 128
    learning_rate: 0.003
    weight_decay: 0.05
logger: {}
split: folds
pretrained: null
fine_tune: false
sweep_id: sweep-2027-01-05_08-14-05_669062
