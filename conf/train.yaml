defaults:
  - scene
  - model: paper
  - logger: wandb
  - _self_

split: folds # or blocks: hold out whole square metres of the floor
pretrained: null # a saved model to test instead of training; it brings its own estimator
fine_tune: false # go on training the pretrained model
force: false # also replace files in out_dir that no earlier run wrote
sweep_id: sweep-${now:%Y-%m-%d_%H-%M-%S_%f}

hydra:
  job:
    name: train
  callbacks:
    sweep:
      _target_: relrir_torch.cli.sweep.SweepWatcher
