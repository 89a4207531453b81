"""Runs one launch in another process, whose fault or death leaves this one's GPU work alone."""
