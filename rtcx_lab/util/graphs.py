"""Searches a graph that is given by a function."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Node = TypeVar("Node")


def reachable(roots: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """Returns the roots and every node that they lead to."""
    found, pending = set(), list(roots)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += successors(node)
    return found
