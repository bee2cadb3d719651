defaults:
  - scale: quick
  - model: paper
  - override hydra/job_logging: none
  - _self_

rooms: [small, medium, large]
signals: [white, speech]
signal:
  corpus: null # a folder, or ljspeech; null is the built-in synthetic sample
overrides: [] # passed to every condition, as for train: "overrides=['snr_db=20']"
tables: null # a folder of feature tables to start from, instead of generating, so without overrides; its extras come along
extras: [] # any of sabine and inaudible, each at 2,000 positions at most, and differences
ablation_runs: 1
seed: 0
device: auto
out_dir: outputs/reproduce
cache_dir: null

hydra:
  job:
    name: reproduce
  output_subdir: null
  run:
    dir: ${relrir.folder:${out_dir}}
