"""Ranges of time, for profilers and timelines."""
