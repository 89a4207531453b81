"""Resolves a source's includes, and supplies the headers that NVRTC lacks."""
