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
  duration_s: 1
  corpus: null
estimator:
  _target_: relrir_torch.identify.Ipnlms
  step_size: 0.3
  final_step_size: null
  switch_s: 4.5
  step_sizes: null
  alpha: -1
  delta: null
  eps: 1.0e-06
  n_taps: null
  lead_taps: 32
  whitening: none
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
snr_db: 20
decay_fit_db:
- -5
- -60
simulator: builtin
seed: 0
device: auto
out_dir: sweep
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
logger:
  _target_: relrir_torch.report.wandb.Wandb
  mode: offline
  project: relrir_torch
  entity: null
  group: null
split: folds
pretrained: null
fine_tune: false
training_seed: null
fresh_rows: false
force: false
sweep_id: sweep-2027-01-05_08-13-31_617368
