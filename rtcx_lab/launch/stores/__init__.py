"""Finds the pointers that a kernel can store through."""
