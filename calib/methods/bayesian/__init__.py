"""The default method for minimising: Bayesian optimisation on the parts of the objective.

Shapes: n runs, d coordinates, p parts, s seeds, q query points.
"""
