# @package _global_
n_positions: 100
n_runs: 1
