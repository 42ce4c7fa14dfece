"""The gates: pure functions from what a task observed to its problems, its doubts, and what it did not measure."""
