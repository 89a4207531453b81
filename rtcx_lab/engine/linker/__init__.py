"""Links fragments and files to a cubin."""
