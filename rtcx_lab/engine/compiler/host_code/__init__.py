"""Leaves the host code out of a program."""
