"""How the benchmarks write their figures."""


def heading(*columns: str) -> None:
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 10 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{rounded(seconds * scale)} {unit}"


def times(ratio: float) -> str:
    return f"{rounded(ratio)}×"


def rounded(number: float) -> str:
    """To three digits, or to a whole number."""
    return f"{number:,.{0 if number >= 100 else 1 if number >= 10 else 2}f}"


def race(work: str, ours: float, theirs: float) -> None:
    """Prints a row of two times, and how many times faster ours is."""
    row(work, duration(ours), duration(theirs), times(theirs / ours))
