# Everyday rooms, with more large and dry ones, no usual distance, and near microphones that may lie loose.
defaults:
  - everyday
  - _self_

name: anything
dry_hall_share: 0.3
spread_distance_share: 0.8
loose_near_share: 0.4
