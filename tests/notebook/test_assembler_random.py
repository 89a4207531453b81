"""Random edits and choices. Every kernel and provider leaves its own mark, so the arrays tell what ran."""

import random
from collections import Counter

import pytest

from tests.notebook.assembler_hands import Hands

SIZE = 40
ARRAYS = ("x", "y", "z")
PROVIDERS = {"square": 1, "cube": 2}
BLOCKS = ("", "block", "2*8", "4, 2", "pair")
# By cell, name and the type of `v`.
MARKS = {
    ("a", "scale", "int"): 100,
    ("a", "scale", "float"): 200,
    ("a", "scale_rows", "float"): 300,
    ("b", "scale", "float"): 400,
}
KERNEL = """
__global__ void {name}(float* y, {type} v{more}) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < {size}) y[i] = {mark} + op(v);
}}"""


class User:
    """Keeps its own record of the cells and of what it chose."""

    def __init__(self, notebook, rng):
        self.notebook, self.rng = notebook, rng
        self.kernels, self.offsets, self.broken, self.hidden = {}, {}, set(), set()
        notebook.run(f"block = 8; pair = (16, 2); x, y, z = (xp.zeros({SIZE}, 'float32') for _ in range(3))")
        for name in PROVIDERS:
            self.edit_provider(name)
        for cell in "ab":
            self.edit_kernels(cell, everything=True)
        self.hands = Hands(notebook)
        self.kernel = self.provider = self.output = self.value = None
        self.choose_kernel()
        for act in (self.choose_provider, self.choose_output, self.type_value):
            act()

    def edit_provider(self, name=None):
        name = name or self.rng.choice(list(PROVIDERS))
        self.offsets[name] = 10 * PROVIDERS[name] + self.rng.choice([0, 0.5])
        self.run_cell(name, f"__device__ float op(float v) {{ return v + {self.offsets[name]}; }}")

    def edit_kernels(self, cell=None, everything=False):
        cell = cell or self.rng.choice("ab")
        own = [key for key in MARKS if key[0] == cell]
        left_out = None if everything or len(own) == 1 else self.rng.choice([None, None, *own])
        more = "" if everything else self.rng.choice(["", "", ", int n"])
        self.kernels[cell] = [key for key in own if key != left_out]
        texts = (KERNEL.format(name=k[1], type=k[2], more=more, size=SIZE, mark=MARKS[k]) for k in self.kernels[cell])
        self.run_cell(cell, "__device__ float op(float);" + "".join(texts))

    def run_cell(self, name, source):
        self.notebook.run(f"%%cuda_fragment {name}\n{source}")
        self.broken.discard(name)
        self.hidden.discard(name)

    def break_cell(self):
        name = self.rng.choice([*PROVIDERS, "a", "b"])
        self.notebook.fail(f"%%cuda_fragment {name}\ntypo")
        self.broken.add(name)
        self.hidden.discard(name)

    def mend_cells(self):
        for name in sorted(self.broken | self.hidden):
            (self.edit_provider if name in PROVIDERS else self.edit_kernels)(name)

    def hide_provider(self):
        self.notebook.run("cube = square")
        self.hidden.add("cube")

    def choose_kernel(self):
        self.kernel = cell, name, kind = self.rng.choice([key for keys in self.kernels.values() for key in keys])
        options = [option["value"] for option in self.hands.look()["kernel"]["options"] if not option["disabled"]]
        (value,) = (one for one in options if one.startswith(f"{cell}: {name}(float*, {kind}"))
        self.hands.choose("kernel", value)

    def choose_provider(self):
        if (name := self.rng.choice(list(PROVIDERS))) not in self.hidden and self.choose("op(float)", name):
            self.provider = name

    def choose_output(self):
        if self.choose("* y", name := self.rng.choice(ARRAYS)):
            self.output = name

    def type_value(self):
        if self.choose(" v", str(value := self.rng.randrange(5))):
            self.value = value

    def type_block(self):
        self.choose("block", self.rng.choice(BLOCKS))

    def choose(self, ending, value):
        labels = [label for label in self.hands.fields if label.endswith(ending)]
        return bool(labels) and self.hands.choose(labels[0], value)

    def launch(self, click, is_form_current):
        """Returns whether a kernel ran."""
        for name in ARRAYS:
            self.notebook[name][:] = 0
        problem = self.hands.do("launch", **click).result["problem"]
        expected = {name: [0] * SIZE for name in ARRAYS}
        cell, name, kind = self.kernel
        is_usable = not {cell, self.provider} & (self.broken | self.hidden)
        shown = click["shown"]["kernel"]
        if problem:
            assert problem.startswith("Nothing was launched")
            is_offered = any(o["value"] == shown and not o["disabled"] for o in self.hands.fields["kernel"]["options"])
            assert not (is_form_current and is_usable and is_offered), problem
        else:
            assert is_usable and self.kernel in self.kernels[cell]
            assert shown.startswith(f"{cell}: {name}(float*, {kind}")
            mark = MARKS[self.kernel]
            expected[self.output] = [mark + self.value + self.offsets[self.provider]] * SIZE
        assert {name: self.notebook[name].tolist() for name in ARRAYS} == expected
        return not problem


@pytest.mark.parametrize("seed", range(3))
def test_what_ran_is_what_was_chosen(device, notebook, seed):
    rng = random.Random(seed)
    user = User(notebook, rng)
    user.hands.choose("guarded", "")  # on a GPU, a process for each launch would be slow
    edits = [user.edit_provider, user.edit_kernels, user.break_cell, user.hide_provider, *[user.mend_cells] * 2]
    choices = [user.choose_kernel, user.choose_provider, user.choose_output, user.type_value, user.type_block]
    outcomes = Counter()
    for _ in range(60):
        rng.choice(choices)()
        click = user.hands.click()
        rng.choice(edits)()
        # The edit lands either between the click and the launch, or before the user looks again.
        if is_form_current := rng.random() < 0.6:
            user.hands.look()
            click = user.hands.click()
        outcomes[user.launch(click, is_form_current)] += 1
    user.hands.widget.close()
    assert outcomes[True] >= 10 and outcomes[False] >= 10
