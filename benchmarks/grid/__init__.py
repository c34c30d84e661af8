"""Every bundled simulator under every surrogate that HSAGA can search."""
