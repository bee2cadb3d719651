"""Acoustic ranging from relative room impulse responses.

Import from the subpackages: this module stays empty so that `relrir --help` loads no torch.
"""
