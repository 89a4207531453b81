"""`.loc` directives, written as the compiler writes them, are read back to the calls that they came from."""

from hypothesis import given
from hypothesis import strategies as st

from rtcx_lab.formats.ptx.parser import parse_body, parse_module
from rtcx_lab.formats.user_chains import UserChains

USER, HEADER = 1, 2


def locations(instructions):
    """Each instruction is its user's line, then a line in each header function that leads to it."""
    text, written = [], set()
    for path in instructions:
        for depth in range(1, len(path) + 1):
            if depth == len(path) or path[:depth] not in written:
                position = f"{USER} {path[0]} 0" if depth == 1 else f"{HEADER} {path[depth - 1]} {depth}"
                call = f"{USER} {path[0]} 0" if depth == 2 else f"{HEADER} {path[depth - 2]} {depth - 1}"
                text.append(f".loc {position}" + (f", function_name f{depth}, inlined_at {call}" if depth > 1 else ""))
            if depth < len(path):
                written.add(path[:depth])
        text.append("bar.sync 0;")
    module = parse_module(".version 8.0\n.target sm_80\n.entry k() {\n" + "\n".join(text) + "\n}")
    return [instruction.location for instruction in parse_body(module.functions["k"])]


def possible_lines(instructions):
    chains = UserChains({USER: "k.cu"})
    return [{chain[0].line for chain in chains.of(location)} for location in locations(instructions)]


@given(st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=4).map(tuple), max_size=25))
def test_the_true_line_is_always_among_those_found(instructions):
    for path, lines in zip(instructions, possible_lines(instructions), strict=True):
        assert path[0] in lines
        assert len(path) > 2 or lines == {path[0]}


def test_only_code_after_both_calls_have_begun_is_in_doubt():
    assert possible_lines([(5, 1, 1), (5, 1, 2), (6, 1, 1), (5, 1, 3)]) == [{5}, {5}, {6}, {5, 6}]


def test_a_chain_of_thousands_of_calls():
    assert possible_lines([(7, *[1] * 3000)]) == [{7}]
