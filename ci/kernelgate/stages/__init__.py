"""The gates, and the order in which a suite passes through them."""
