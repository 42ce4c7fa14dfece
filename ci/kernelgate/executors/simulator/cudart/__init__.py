"""Runs a CUDA program on the simulator: `library/` stands in for libcudart, and `service.py` answers its questions."""

from pathlib import Path

LIBRARY = Path(__file__).with_name("library")
