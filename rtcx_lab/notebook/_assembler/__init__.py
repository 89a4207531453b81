"""`%cuda_assemble`: choose fragments, link them, and launch, by hand."""

from rtcx_lab.notebook._assembler._widget import assemble

__all__ = ["assemble"]
