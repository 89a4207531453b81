"""A small notebook that is edited at random, and a model of what a launch from it must compute."""

HEADER, OP, BODY, LINK = CELLS = ("header", "op", "body", "link")
LAUNCH = "out = xp.zeros(1, 'int32'); prog.apply[1, 1](out); print(int(out[0]))"


def header(value):
    return f"%%cuda_header k.cuh\nconstexpr int K = {value};"


def op(value, name="op", through_macro=False):
    include = '#define FILE_NAME "k.cuh"\n#include FILE_NAME' if through_macro else '#include "k.cuh"'
    return f"%%cuda_fragment op\n{include}\n__device__ int {name}() {{ return 10 * K + {value}; }}"


def body(value):
    return f"%%cuda_fragment body\n__device__ int op();\n__global__ void apply(int* y) {{ *y = 10 * op() + {value}; }}"


FIRST = {HEADER: header(1), OP: op(1), BODY: body(1), LINK: "%%link prog\nbody\nop"}
# Each text, and the digit that it adds to the result. None if it stops a launch.
CHOICES = {
    HEADER: {header(1): 1, header(2): 2, header(3): 3, header("oops"): None},
    OP: {op(1): 1, op(2): 2, op(3, through_macro=True): 3, op("oops"): None, op(1, name="opp"): None},
    BODY: {body(1): 1, body(2): 2, body(3): 3, body("oops"): None},
    LINK: {
        FIRST[LINK]: 0,
        "%%link prog\nop, body": 0,
        "%%link prog --quiet\nop body": 0,
        "%%link prog\nbody oops": None,
    },
}


def random_edit(rng):
    cell = rng.choice(CELLS)
    texts = list(CHOICES[cell])
    return cell, rng.choices(texts, [1 if CHOICES[cell][text] is None else 2 for text in texts])[0]


def expected(ran):
    """What a launch gives once these texts have been run, or None if it must fail."""
    digits = [CHOICES[cell].get(ran.get(cell)) for cell in CELLS]
    return None if None in digits else int("".join(map(str, digits[:3])))


def cells_at_fault(ran):
    """The cells in which an error may be underlined."""
    broken = {cell for cell in ran if CHOICES[cell][ran[cell]] is None}
    return broken | {BODY} if "opp" in ran.get(OP, "") else broken
