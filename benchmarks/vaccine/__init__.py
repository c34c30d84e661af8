"""Vaccine allocation: the tables of Jian et al. (2017), and the runs that a search needs."""
