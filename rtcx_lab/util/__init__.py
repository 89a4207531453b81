"""Settings, files and other helpers that know nothing of CUDA."""
