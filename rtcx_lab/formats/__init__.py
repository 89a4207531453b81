"""Readers of ELF, fatbins, cubins, DWARF, PTX, SASS and the reports of CUDA's tools."""
