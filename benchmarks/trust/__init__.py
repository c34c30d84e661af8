"""Whether the posterior is right, and says when it is not, against MCMC on the true likelihood."""
