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
  _target_: relrir_torch.generate.Speech
  name: speech
  duration_s: 2
  corpus: null
estimator:
  _target_: relrir_torch.identify.Ipnlms
  step_size: 0.3
  final_step_size: null
  switch_s: 4.5
  step_sizes: null
  alpha: 0
  delta: null
  eps: 1.0e-06
  n_taps: null
  lead_taps: 32
  whitening: lpc
  backend: auto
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
  ringing_ms: null
  distortion_db: null
  snr_spread_db: null
  talker_spread_db: null
n_positions: 50
n_runs: 1
features: {}
imports: []
snr_db: 30
decay_fit_db:
- -5
- -60
simulator: builtin
seed: 0
device: auto
out_dir: speech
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
trainer:
  max_epochs: null
  precision: null
  gradient_clip_val: null
  accumulate_grad_batches: null
  accelerator: null
  devices: null
  strategy: null
  log_every_n_steps: null
  callbacks: null
logger: {}
split: blocks
pretrained: null
fine_tune: false
training_seed: null
fresh_rows: false
force: false
sweep_id: sweep-2027-01-05_08-13-20_394072
