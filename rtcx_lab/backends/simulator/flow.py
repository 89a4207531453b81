"""Orders basic blocks so that running the earliest one first makes divergent threads meet again.

Every block comes after those that lead to it, and a loop's blocks stay together. Each loop gains a
last block that all its back edges pass through.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator

from rtcx_lab.backends.simulator.machine.code import Block, Repeat


def order_blocks(blocks: list[Block], describe_loop: Callable[[list[Block]], Repeat]) -> list[Block]:
    """Returns the blocks that the first can reach, in running order, with successors renumbered."""
    blocks = list(blocks)

    def arrange(members: set[int], root: int) -> list[int]:
        order: list[int] = []
        for component, first in _in_topological_order(blocks, members, root):
            if len(component) == 1 and first not in blocks[first].successors:
                order.append(first)
                continue
            last = len(blocks)
            for index in component:
                blocks[index].successors = [last if to == first else to for to in blocks[index].successors]
            site = max((i for i in component if last in blocks[i].successors), default=first)
            blocks.append(Block(blocks[site].site, successors=[first]))
            body = arrange(component, first)
            blocks[last].ending = describe_loop([blocks[index] for index in body])
            order += [*body, last]
        return order

    order = arrange(set(range(len(blocks))), 0)
    position = {index: place for place, index in enumerate(order)}
    for index in order:
        blocks[index].successors = [position[to] for to in blocks[index].successors]
    return [blocks[index] for index in order]


def _in_topological_order(blocks: list[Block], members: set[int], root: int) -> Iterator[tuple[set[int], int]]:
    """Yields each strongly connected component with its entry. Ties keep the order of the text."""
    edges = {index: [to for to in blocks[index].successors if to in members] for index in members}
    components = _components(edges, root)
    owner = {index: number for number, component in enumerate(components) for index in component}
    entries: list[list[int]] = [[] for _ in components]
    exits: list[list[int]] = [[] for _ in components]
    for index, number in owner.items():
        for to in edges[index]:
            if owner[to] != number:
                entries[owner[to]].append(to)
                exits[number].append(owner[to])
    unmet = [len(incoming) for incoming in entries]
    ready = [(root, owner[root])]
    while ready:
        first, number = heapq.heappop(ready)
        yield components[number], first
        for following in exits[number]:
            unmet[following] -= 1
            if not unmet[following]:
                heapq.heappush(ready, (min(entries[following]), following))


def _components(edges: dict[int, list[int]], root: int) -> list[set[int]]:
    """Kosaraju's algorithm, without recursion: unrolled kernels have thousands of blocks."""
    finished: list[int] = []
    sources: dict[int, list[int]] = {root: []}
    stack = [(root, iter(edges[root]))]
    while stack:
        index, remaining = stack[-1]
        to = next(remaining, None)
        if to is None:
            finished.append(stack.pop()[0])
            continue
        if to not in sources:
            stack.append((to, iter(edges[to])))
        sources.setdefault(to, []).append(index)

    components = []
    unassigned = set(finished)
    for start in reversed(finished):
        if start in unassigned:
            unassigned.remove(start)
            component = [start]
            for index in component:
                found = unassigned.intersection(sources[index])
                unassigned -= found
                component += found
            components.append(set(component))
    return components
