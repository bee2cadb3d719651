# What train, generate and the other experiments share. docs/settings.md describes the main keys.
defaults:
  - room: small
  - array: single
  - signal: white
  - source: loudspeaker
  - estimator: ipnlms
  - devices: ideal
  - scale: quick
  - override hydra/job_logging: none
  - _self_

features: {} # your own columns: +features.edt_s=my_module.edt_s
imports: [] # modules that a pretrained model needs
snr_db: 30 # the far microphones' own noise
noise: # recorded noise in the room
  corpus: null # a folder
  field: null # diffuse (the default) or point
  level_db: null # relative to the far signal; -10 by default
  spread_db: null
  share: null # of the rows have it; all by default
decay_fit_db: [-5, -60]
simulator: builtin # or gpurir
seed: 0
device: auto # cpu, cuda or cuda:N
out_dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
cache_dir: null # $RELRIR_CACHE_DIR, or else the user's cache folder

hydra:
  output_subdir: null
  run:
    dir: ${relrir.folder:${out_dir}}
  sweep:
    dir: ${relrir.folder:${out_dir}}
    subdir: ${hydra.job.num}
  callbacks:
    sweep:
      _target_: relrir_torch.cli.launch.SweepHolder
