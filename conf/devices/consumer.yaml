defaults:
  - ideal
  - _self_

clock_offset_s: 0.5
clock_drift_ppm: 80
gain_db: 20
response_db: 4
clipping_db: 3
noise_slope_db: -3
