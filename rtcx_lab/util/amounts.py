"""Counts and sizes as text."""


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def size_text(size: int) -> str:
    units = ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"))
    return next((f"{size / scale:,.1f} {unit}" for scale, unit in units if size >= scale), f"{size} B")
