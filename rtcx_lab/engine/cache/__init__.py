"""The cache of builds, in memory and on disk."""
