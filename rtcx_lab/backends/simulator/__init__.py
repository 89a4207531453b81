"""Internal: runs linked PTX on the CPU."""
