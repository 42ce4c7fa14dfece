"""The `github` section of kernelgate.yml."""

from kernelgate.config.section import Section, Texts


class GitHub(Section):
    branches: Texts = ["main"]  # a push to one of these may use a GPU
