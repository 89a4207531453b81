"""Finds NVRTC and nvJitLink, and runs them in worker processes."""
