"""How honest and how sharp the posterior is: coverage, the sbibm tasks, and speed."""
