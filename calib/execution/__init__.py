"""Making runs: the loop, where the simulator is called, and the progress bar."""
