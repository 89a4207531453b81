"""Finds data races, by the happens-before order of the PTX memory model."""
