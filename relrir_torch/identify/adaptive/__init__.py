"""IPNLMS: one definition, two fused kernels and the dispatcher that picks among them."""
