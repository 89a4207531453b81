"""Finds data races, by the happens-before order of the PTX memory model. It knows nothing of instructions.

`order` follows the synchronisation, `history` remembers accesses, and `detector` holds one against the other.
"""
