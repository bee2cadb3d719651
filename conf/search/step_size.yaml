# @package _global_
# python scripts/train.py -m +search=step_size tunes IPNLMS on the validation error. It needs the extra `search`.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    direction: minimize
    n_trials: 20
    n_jobs: 1 # trials at a time; raise it together with a launcher
    sampler:
      seed: 0 # the same trials each time, so a stopped search resumes
      n_startup_trials: 8 # these are drawn at random, and later ones near the best
    params:
      estimator.step_size: tag(log, interval(0.03, 1.5))
      estimator.alpha: interval(-0.9, 0.9)
