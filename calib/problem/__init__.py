"""What the user states: parameters, priors, observations, error models and objectives."""
