"""The default method for minimising: Bayesian optimisation with common random numbers."""
