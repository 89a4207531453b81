"""Launch shapes, arrays and the argument checker, for every back end."""
