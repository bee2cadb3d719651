# @package _global_
n_positions: 2000
n_runs: 3
