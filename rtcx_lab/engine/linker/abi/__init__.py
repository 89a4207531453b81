"""Checks that a link's inputs agree, and keeps their definitions apart."""
