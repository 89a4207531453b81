"""Follows values that were never set through registers, calls and memory, up to where they matter."""
