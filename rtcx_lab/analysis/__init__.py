"""Internal: reads code. Signatures, layouts, resources, PTX, and the argument checker."""
