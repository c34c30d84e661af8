"""Parameters: named values at the edge, a point of the unit cube inside."""
