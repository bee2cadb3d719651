"""IPNLMS, the improved proportionate normalised least-mean-squares filter (Benesty and Gay, 2002).

It gives larger taps larger steps, and so converges faster than NLMS on a sparse response. `reference` is the
definition in plain torch. The `cpu_` and `gpu_` modules are two fused kernels that compute the same, and `dispatch`
holds the public call, which picks among the three. `gradient` lets autograd pass through the kernels, with the
`_backward` modules.
"""
