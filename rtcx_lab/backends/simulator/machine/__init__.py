"""The simulated machine that instructions run on: memory, registers, threads and their counters."""
