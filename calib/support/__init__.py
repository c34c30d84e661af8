"""What every layer uses: errors, arrays, plain data and the process."""
