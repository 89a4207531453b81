"""The `rtcx-lab` command."""
