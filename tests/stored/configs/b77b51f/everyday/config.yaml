room:
  _target_: relrir_torch.generate.EverydayRooms
  name: everyday
  volume_m3:
  - 8
  - 8000
  distance_m:
  - 0.05
  - 12
  bare_share: null
  positions_per_room: 2
signal:
  _target_: relrir_torch.generate.VariedSound
  name: varied
  duration_s: 2
  shortest_s: 2
  speech_share: 0.6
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
  response_db: 4
  clipping_db: 0
  noise_slope_db: -1.5
  talker_db: -45
  blocked_db: 0
  near_played_share: 0.65
  ringing_ms: 10
  distortion_db: 0
  snr_spread_db: 15
  talker_spread_db: 45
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
out_dir: everyday
cache_dir: null
model:
  echonet:
    _target_: relrir_torch.models.EchoNet
    width: 32
    n_members: 4
    input_noise: 0.8
    epochs: 12
    batch_size: 256
    learning_rate: 0.004
    weight_decay: 0.1
trainer:
  max_epochs: 1
  precision: null
  gradient_clip_val: null
  accumulate_grad_batches: null
  accelerator: null
  devices: null
  strategy: null
  log_every_n_steps: null
  callbacks: null
logger: {}
split: folds
pretrained: null
fine_tune: false
training_seed: null
fresh_rows: false
force: false
sweep_id: sweep-2027-01-05_08-13-36_748335
