"""`minimize` beside its peers: plain, under limits, and with several objectives."""
