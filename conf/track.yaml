defaults:
  - override hydra/job_logging: none
  - _self_

signals: [white, speech]
signal:
  corpus: null # a folder, or ljspeech; null is the built-in synthetic sample
n_walks: 6 # each in its own random room
duration_s: 35 # the wearer stands still for the first 5 s
top_speed_m_s: 1.0
snr_db: 20
seed: 0
force: false # also replace files in out_dir that no earlier run wrote
out_dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
cache_dir: null

hydra:
  job:
    name: track
  output_subdir: null
  run:
    dir: ${relrir.folder:${out_dir}}
  sweep:
    dir: ${relrir.folder:${out_dir}}
