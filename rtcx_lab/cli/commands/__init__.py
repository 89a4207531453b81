"""The commands of `rtcx-lab`, one to a file. Each imports what it needs when it runs, so that `--help` is quick."""
