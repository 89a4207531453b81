"""Loads cubins on a GPU, launches kernels and reports their faults."""
