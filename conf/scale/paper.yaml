# @package _global_
n_positions: 30000
n_runs: 10
