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
  _target_: relrir_torch.identify.Ipnlms
  step_size: 0.3
  final_step_size: null
  switch_s: 4.5
  alpha: 0
  delta: null
  eps: 1.0e-06
  n_taps: null
  lead_taps: 32
  whitening: auto
  backend: auto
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
out_dir: pre_rirnet
cache_dir: null
model:
  xgboost:
    _target_: relrir_torch.models.Xgboost
    features:
    - t60_s
    - c50_db
    - drr_db
    - srr_db
    - sparseness
    max_depth:
    - 4
    - 6
    - 8
    learning_rate:
    - 0.06
    log_target:
    - false
    - true
    subsample: 0.7
    patience: 5
    max_rounds: 2000
  dnn:
    _target_: relrir_torch.models.DenseNetwork
    features:
    - t60_s
    - c50_db
    - drr_db
    - srr_db
    - sparseness
    widths:
    - 64
    - 64
    - 64
    - 64
    log_target: true
    learning_rate: 0.005
    batch_size: null
    patience: 5
    max_epochs: 200
logger: {}
split: folds
pretrained: rirnet/models/rirnet
fine_tune: false
sweep_id: sweep-2027-01-05_08-14-11_647642
