"""`rtcx.timeline`: what was built and launched, and when."""
