"""Readers and writers of result files."""
