"""`%cuda_assemble`: choose fragments, link them, and launch, by hand."""

from rtcx_lab.notebook.widgets.assembler.widget import assemble

__all__ = ["assemble"]
