"""Tracking with no shared clock and no tape: the walk itself gives the scale.

Without a shared clock, the Bayes filter follows a *pseudorange*: the distance plus an unknown bias, which is what the
clocks' offset and drift amount to in metres. Its changes are known to millimetres. Three things narrow the bias:

- A model's answers where the wearer rests. They give a rough level, and better ratios between distances. Only one
  bias makes the pseudoranges have those ratios.
- The `echoes` off the floor and the ceiling, whose delays change with the distance in a way that only one bias fits.
- The drift, which each rest shows.

`opening` finds the sound, `listener` gathers that evidence while the samples arrive, and `posterior` weighs it.
`streaming` does that live, and `recorded` on whole recordings.
"""
