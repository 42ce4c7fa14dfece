"""Harnesses run a stage's cases. A new harness is one file, and one line in the table of choice.py."""
