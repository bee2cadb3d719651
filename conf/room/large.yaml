defaults:
  - fixed
  - _self_

name: large
size_m: [8, 6.5, 2.5]
t60_s: 0.9
