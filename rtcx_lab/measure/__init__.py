"""Measuring: `bench`, on which `compare/` and `sweep/` are built, the `checks/` that they share, and `timeline/`."""
