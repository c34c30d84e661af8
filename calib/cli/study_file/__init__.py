"""A TOML study file, as the arguments of `calibrate` or `minimize`."""
