defaults:
  - ipnlms
  - _self_

alpha: -1
