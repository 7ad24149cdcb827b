"""The release. Every node of a cluster must have the same."""

__version__ = "0.5.0"
