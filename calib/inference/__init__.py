"""The posterior of a calibration, from the runs already made. docs/uncertainty.md has the method.

    runs -> warping -> whitening -> components -> a likelihood -> draws

Shapes: n runs, d coordinates, m observations, k components, q query points.
"""
