"""Readers of benchmark files. Each gives None for a document that is not of its format."""
