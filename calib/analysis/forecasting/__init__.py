"""Forecasts: runs at posterior draws as paths, and their bands, scores and export."""
