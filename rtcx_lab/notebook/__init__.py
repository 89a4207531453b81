"""Internal: the magics, and the named fragments and libraries of a notebook."""
