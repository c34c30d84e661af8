"""One Gaussian process for any number of outputs, which share its kernel and its factorisation.

Shapes: n runs, d inputs, m outputs, p principal components of the outputs, q query points.
`kernel`, `likelihood` and `posterior` work on standardised inputs and are used directly by the
search methods; `estimator` wraps them in scikit-learn's conventions.
"""
