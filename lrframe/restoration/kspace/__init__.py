"""Reconstruct Cartesian k-space from several coils."""
