"""How two arms are timed against each other."""
