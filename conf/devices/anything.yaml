# Everyday devices, of which half also meet some of what spoils real recordings.
defaults:
  - everyday
  - _self_

spared_share: 0.5
tiny_share: 0.15
rumble_share: 0.25
hum_share: 0.1
suppression_share: 0.1
auto_gain_share: 0.1
codec_share: 0.1
