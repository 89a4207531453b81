"""A Jupyter workbench for CUDA C++ kernels."""
