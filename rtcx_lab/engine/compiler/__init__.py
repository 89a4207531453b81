"""Compiles a source to a fragment."""
