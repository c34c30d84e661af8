"""Tables, diagnostics and plots of a frozen record."""
