"""Tab and Shift-Tab."""
