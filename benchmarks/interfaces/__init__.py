"""The time of everything that a user calls, on a usual input and on one ten times as large."""
