"""Readers of GPU binaries. containers.py finds them in any file."""
