"""What a study wants of a run's outputs: to match observations, or to make a number small."""
