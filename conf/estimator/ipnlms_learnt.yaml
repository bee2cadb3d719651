defaults:
  - ipnlms
  - _self_

step_sizes: learnt # one schedule for speech and one for other signals; see docs/gradients.md
