"""The default method: the region filter with fitted potentials. docs/fast.md explains it."""
