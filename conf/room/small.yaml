defaults:
  - fixed
  - _self_

name: small
size_m: [5, 3.5, 2.5]
t60_s: 0.5
