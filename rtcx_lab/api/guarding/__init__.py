"""`k.guarded` and `k.profile`: launches in another process."""
