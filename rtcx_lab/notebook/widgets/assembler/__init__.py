"""`%cuda_assemble`: a form that chooses fragments, links them and launches a kernel."""
