"""The one model of the runs."""
