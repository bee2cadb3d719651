# The devices of the general model's training: good and cheap loudspeakers, in quiet and in noisy places.
defaults:
  - ideal
  - _self_

response_db: 4
noise_slope_db: -1.5
near_played_share: 0.65
ringing_ms: 10
distortion_db: 0
snr_spread_db: 15
talker_db: -45
talker_spread_db: 45
