"""kernelgate.yml, and the archs that it can name."""
