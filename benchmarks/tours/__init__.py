"""BOLFI, the default method and three peers on the 817 coefficients of `simulators.Tours`."""
