"""`bench`, `compare` and `sweep`."""
