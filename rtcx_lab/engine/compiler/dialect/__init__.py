"""Makes NVRTC read a source as nvcc does."""
