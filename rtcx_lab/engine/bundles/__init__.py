"""The stored form of fragments."""
