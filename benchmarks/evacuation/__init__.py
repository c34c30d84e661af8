"""Recursive-logit benchmarks; `python -m benchmarks.evacuation --help` lists the parts."""
