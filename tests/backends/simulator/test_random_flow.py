"""Seeded random control flow, against a plain interpreter that runs one thread at a time."""

import random
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

import rtcx_lab as rtcx
from tests.backends.simulator.support import KERNELS

SEEDS = range(20)
WORD = 2**32


class Node(NamedTuple):
    target: str
    left: str
    right: str
    factor: int
    calls: bool
    bit: int
    taken: int
    skipped: int


def graph(seed):
    draw = random.Random(seed)
    size = draw.randint(3, 14)
    return [
        Node(
            *draw.choices("abc", k=3),
            draw.randrange(1, 99, 2),
            draw.random() < 0.2,
            draw.randrange(20),
            *draw.choices(range(size + 1), k=2),
        )
        for _ in range(size)
    ]


def source(seed):
    nodes = graph(seed)
    labels = [*(f"node{number}" for number in range(len(nodes))), "done"]
    rows = [
        f"NODE({number}, {node.target}, {'mix' * node.calls}({node.left} * {node.factor} + {node.right}), "
        f"{node.bit}, {labels[node.taken]}, {labels[node.skipped]})"
        for number, node in enumerate(nodes)
    ]
    return f"FLOW(flow{seed}, {' '.join(rows)})\n"


def interpret(nodes, thread):
    values = {"a": thread * 2654435761 % WORD, "b": 7, "c": thread}
    at = turns = 0
    while at < len(nodes) and (turns := turns + 1) <= 30:
        node = nodes[at]
        value = (values[node.left] * node.factor + values[node.right]) % WORD
        while node.calls and value & 3:
            value >>= 1
        values[node.target] = value * (9 if node.calls else 1) % WORD
        at = node.taken if values[node.target] >> node.bit & 1 else node.skipped
    return (values["a"] ^ values["b"] * 3 ^ values["c"] * 5 ^ turns) % WORD


@cache
def kernels():
    headers = {"kernels.h": "".join(map(source, SEEDS))}
    return rtcx.compile((KERNELS / "random_flow.cu").read_text(), name="random_flow", headers=headers)


@pytest.mark.parametrize("seed", SEEDS)
def test_threads_take_their_own_paths_and_meet_again(seed):
    out, lanes = np.zeros((2, 128), np.uint32)
    kernels()[f"flow{seed}"].simulate[2, 64](out, lanes)
    nodes = graph(seed)
    assert out.tolist() == [interpret(nodes, thread) for thread in range(128)]
    assert (lanes == WORD - 1).all()
