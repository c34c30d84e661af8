"""A tour-based travel demand microsimulation with 817 coefficients."""
