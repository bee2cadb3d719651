defaults:
  - fixed
  - _self_

name: medium
size_m: [7, 4.5, 2.5]
t60_s: 0.7
