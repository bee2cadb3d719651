"""Estimating the relative response between two microphones, and reading delays from it."""

from relrir_torch.identify.adaptive.dispatch import IpnlmsResult, IpnlmsState, ipnlms
from relrir_torch.identify.arrival import first_arrival
from relrir_torch.identify.estimators import Bayes, Estimator, Ipmdf, Ipnlms, Oracle, Wiener
from relrir_torch.identify.gcc_phat import gcc_phat_distance_m
from relrir_torch.identify.truth import true_relative_response
from relrir_torch.metrics import npm_db

__all__ = [
    "Bayes",
    "Estimator",
    "Ipmdf",
    "Ipnlms",
    "IpnlmsResult",
    "IpnlmsState",
    "Oracle",
    "Wiener",
    "first_arrival",
    "gcc_phat_distance_m",
    "ipnlms",
    "npm_db",
    "true_relative_response",
]
