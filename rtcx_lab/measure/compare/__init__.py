"""`rtcx.compare`: times two pieces of work in turn."""
