"""The attention that three suites share: its loops, their tilings, its reference and its peers."""
