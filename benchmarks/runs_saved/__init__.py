"""Runs needed to calibrate, beside the peers: `python -m benchmarks.runs_saved`."""
