"""`Fragment`, `Library` and `Kernel`, and the functions that return them."""
