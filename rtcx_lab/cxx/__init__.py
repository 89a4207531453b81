"""Reads C++ text, and models C++ types."""
