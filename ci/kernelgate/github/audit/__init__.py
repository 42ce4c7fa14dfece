"""Which jobs of a repository can put a fork's code on a runner that GitHub does not host.

Each workflow is played through once for each way to start it, with values that stand for what a fork can choose.
"""
