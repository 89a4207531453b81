"""Checks that results are right: within a tolerance, all written, and inside their arrays."""
