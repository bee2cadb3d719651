# Runs the config.yaml of an earlier job again: relrir train --config-name rerun --config-dir ITS_FOLDER
# Keys that the file lacks get their defaults.
defaults:
  - train
  - config
  # The file holds these groups whole, and the keys of their default options would mix with its own.
  - override room: null
  - override signal: null
  - override estimator: null
  - override model: null
  - override logger: null
  - _self_

# The earlier job's files are left alone.
out_dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
force: false
sweep_id: sweep-${now:%Y-%m-%d_%H-%M-%S_%f}
