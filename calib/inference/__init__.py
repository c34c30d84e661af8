"""The mode of a calibration, its draws, their test against real runs, and predictions.

    runs -> emulator -> a likelihood (exact or synthetic) -> chains -> draws

Shapes: n runs, d coordinates, m observations, k summaries, q query points.
"""
