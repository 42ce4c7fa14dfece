"""From evidence to one verdict."""
