_target_: relrir_torch.generate.Devices
clock_offset_s: 0
clock_drift_ppm: 0
align: null # whenever there is offset or drift
gain_db: 0
response_db: 0
clipping_db: 0
noise_slope_db: 0
talker_db: null
talker_corpus: null # a folder, or ljspeech; null is signal.corpus
talker_reversed: null # where the signal plays the same clips; null is yes for an array or a voice
blocked_db: 0
near_played_share: 0
ringing_ms: null
distortion_db: null
snr_spread_db: null
talker_spread_db: null
tiny_share: null
rumble_share: null
hum_share: null
suppression_share: null
auto_gain_share: null
codec_share: null
spared_share: null
