"""The emulator of a study that minimises: its objectives and limits, over seeds and draws.

Shapes: n runs, d coordinates, p parts, k objectives, g unknowns of `given`, q query points.
"""
