"""Compiles, links and caches. It takes requests and returns records."""
