"""Recognising a simulator, so that a store never mixes the runs of two."""
