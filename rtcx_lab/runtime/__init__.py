"""Internal: the GPU. Loads cubins, launches kernels and reports their faults."""
