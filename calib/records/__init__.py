"""Runs, their arrays, the store and resuming."""
