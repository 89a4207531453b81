"""The PTX parser."""
