"""The hybrid simulated annealing genetic algorithm of Jian, Chang, Hsu and Wang (2017)."""
