import pytest

import rtcx_lab as rtcx
from rtcx_lab.notebook.widgets.inspector import Inspector
from rtcx_lab.views.inspector.colouring import plain_text


@pytest.fixture(scope="module")
def summing(text_of, body):
    op = rtcx.compile(text_of("op").replace("fmaxf(fabsf(a), fabsf(b))", "a + b"), name="op", arch=80)
    return rtcx.link([op, body], name="summing", arch=80)


def changed(changes):
    rows = zip(changes["marks"], changes["before"], changes["after"], strict=True)
    return [(plain_text(old or ""), plain_text(new or "")) for mark, old, new in rows if mark in "~+-"]


def test_it_opens_on_the_kernel_that_changed(prog, summing, ask):
    inspector = Inspector(prog, summing)
    assert (inspector.overview["view"], inspector.overview["function"]) == ("difference", "reduce")
    assert ask(inspector, "changed functions") == {"changed": ["reduce"], "added": [], "removed": []}
    (row,) = (row for row in ask(inspector, "difference")["mix"]["rows"] if row["name"] == "float")
    assert dict(row["opcodes"]) == {"FMNMX": -8, "FADD": 8}
    assert ask(inspector, "changes", "clear", "sass")["counts"] == {"changed": 0, "added": 0, "removed": 0}
    assert (
        "From reduce in prog to reduce in summing" in inspector.as_text() and "FADD R#, R#, R#" in inspector.as_text()
    )


def test_register_numbers_are_normalised_unless_asked(prog, summing, ask):
    inspector = Inspector(prog, summing)
    normalised, exact = (ask(inspector, "changes", option=option) for option in ("ptx", "ptx exact"))
    assert {old.split()[0] for old, _ in changed(normalised)} == {"abs.f32", "max.f32"}
    assert {new for _, new in changed(normalised)} <= {"", "add.f32 %f#, %f#, %f#;", "add.f32 %r#, %r#, %r#;"}
    assert len(changed(exact)) > len(changed(normalised)) == 24


def test_code_that_differs_only_in_registers_is_not_called_identical(ask):
    first, second = (
        rtcx.compile(f"__global__ void k(float* y, float a, float b) {{ *y = {formula}; }}")
        for formula in ("a - b", "b - a")
    )
    changes = ask(Inspector(first, second), "changes", option="ptx")
    assert changed(changes) == [] and not changes["identical"]
    assert ask(Inspector(first, first), "changes", option="ptx")["identical"]


def test_sources_are_compared_file_by_file(prog, summing, ask):
    changes = ask(Inspector(summing, previous=prog), "source changes")
    assert changed(changes) == [("  return fmaxf(fabsf(a), fabsf(b));", "  return a + b;")]
    assert changes["marks"].count("#") == 1 and changes["afterGutter"][changes["marks"].index("~")] == "3"


def test_two_kernels_of_one_library(prog, ask):
    data = ask(Inspector(prog.clear, prog.reduce), "difference")
    assert (data["before"], data["after"]) == ("clear", "reduce")
    shared = {"name": "Shared memory", "before": "0 B", "after": "1,024 B", "change": "+1,024 B", "verdict": "worse"}
    assert shared in data["resources"]


def test_kernels_are_paired_across_a_new_parameter_or_a_new_name(ask):
    def build(*heads):
        return rtcx.compile("".join(f"__global__ void {head} {{ *x = 1; }}\n" for head in heads))

    before = build("a(int* x)", "b(int* x)")
    renamed = Inspector(before, build("a(int* x, int n)", "c(int* x)"))
    assert [ask(renamed, "difference", name)["before"] for name in "ac"] == ["a", "b"]
    grown = Inspector(before, build("a(int* x)", "c(int* x)", "d(int* x)"))
    assert "The build before has no c" in ask(grown, "difference", "c")["problem"]
    assert ask(grown, "changed functions") == {"changed": [], "added": ["c", "d"], "removed": ["b"]}


def test_with_no_earlier_build_it_says_how_to_get_one(prog, ask):
    assert "%cuda_inspect before after" in ask(Inspector(prog), "difference")["problem"]


DATA = """__constant__ float weights[3] = {1.5f, 2.0f, 3.0f};
static __device__ int table[2] = {5, 6};
__device__ int left[4], right[4];
__device__ int* pointer = left;
__global__ void __launch_bounds__(128) k(double* y, int i) {
  y[0] = y[0] * 3.14159 + weights[i] + table[i]++ + *pointer + left[i] + right[i];
  printf("first %d", i);
}
__global__ void bystander(int* x) { *x = 1; }
"""


@pytest.mark.parametrize(
    ("old", "new", "before", "after"),
    [
        ("3.14159", "2.71828", "c[0x2][0x0] = 3.14159 // as double", "c[0x2][0x0] = 2.71828 // as double"),
        ("1.5f", "2.5f", "weights = 1.5, 2.0, 3.0 // as float", "weights = 2.5, 2.0, 3.0 // as float"),
        ("{5, 6}", "{5, 7}", "table = 5, 6 // as int", "table = 5, 7 // as int"),
        ("pointer = left", "pointer = right + 1", "pointer+0x0 = &left", "pointer+0x0 = &right + 4"),
        ("first", "other", "$str = 'first %d'", "$str = 'other %d'"),
        ("(128)", "(256)", "__launch_bounds__(128)", "__launch_bounds__(256)"),
    ],
)
def test_what_changes_while_the_instructions_stay(ask, old, new, before, after):
    inspector = Inspector(*(rtcx.compile(text, name="data", arch=80) for text in (DATA, DATA.replace(old, new))))
    assert ask(inspector, "changed functions")["changed"] == ["k"]
    changes = ask(inspector, "changes", "k", "sass exact")
    assert not changes["identical"] and changed(changes) == [(before, after)]
    assert not ask(inspector, "changes", "k", "ptx")["identical"]
    assert ask(inspector, "changes", "bystander", "sass")["identical"]
    assert after in inspector.as_text()


def test_a_comment_changes_no_data(ask):
    inspector = Inspector(*(rtcx.compile(text, name="data", arch=80) for text in (DATA, f"// so\n{DATA}")))
    assert ask(inspector, "changed functions")["changed"] == []
    assert ask(inspector, "changes", "k", "sass")["identical"]
    assert not changed(ask(inspector, "changes", "k", "ptx"))
