"""Notes on what in a kernel is likely to be slow."""
