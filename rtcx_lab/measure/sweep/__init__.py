"""`rtcx.sweep`: builds, checks and times the variants of a kernel."""
