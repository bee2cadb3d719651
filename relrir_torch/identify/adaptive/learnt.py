"""The step sizes behind `estimator=ipnlms_learnt`, as the study `step_sizes` learnt them; see docs/gradients.md.

Each lasts as many samples as the filter has taps. The filter converges at that pace, so one schedule serves rooms of
different sizes. They were learnt at a signal-to-noise ratio of 30 dB, and are too large for much noisier signals.
"""

LEARNT_STEP_SIZES: dict[str, tuple[float, ...]] = {
    "white": (
        *(0.97, 1.125, 1.205, 1.124, 0.949, 0.757, 0.596, 0.455),
        *(0.301, 0.314, 0.227, 0.173, 0.198, 0.159, 0.117, 0.083),
    ),
    "speech": (
        *(0.703, 0.831, 0.854, 0.904, 0.883, 0.783, 0.761, 0.679, 0.625, 0.501, 0.381),
        *(0.426, 0.385, 0.297, 0.278, 0.361, 0.325, 0.273, 0.227, 0.164, 0.129),
    ),
}
