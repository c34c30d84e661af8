"""The synthetic likelihood (Wood 2010) of a noisy simulator, whose noise is learned from its runs.

runs -> forms -> whitening -> summaries -> a density of the observed summaries
"""
