"""The synthetic likelihood (Wood 2010) of a noisy simulator, whose noise is learned from its runs.

    outputs -> features -> whitening -> summaries -> the density of the observed summaries

Shapes: n runs, d parameters, m features, k summaries, q query points.
"""
