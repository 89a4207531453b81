"""Which local variables are worth a second compile, with marks."""

import random

import pytest

from rtcx_lab.cxx.unset_locals import unset_locals

MAY_BE_READ = [
    "int v; use(v);",
    "int v; v += 1;",
    "int v; v = v + 1;",
    "int a = 0, v; if (a) v = 1; use(v);",
    "int v; while (more()) v = 1; use(v);",
    "int v; goto end; v = 1; end: use(v);",
    "int v, w = v;",
    "float* v; *v = 1;",
    "Pair v; v.a = 1; use(v);",
    "for (int v; v < 3; v++) {}",
    "switch (n) { case 1: int v; break; default: use(v); }",
    "int v[8]; for (int i = 0; i < 7; i++) v[i] = 0; use(v);",
    "int v[8]; for (int i = 1; i < 8; i++) v[i] = 0; use(v);",
    "int v[8]; for (int i = 0; i < 8; i++) if (i < n) v[i] = 0; use(v);",
    "int v[8]; for (int i = 0; i < 8; i++) { if (i == n) break; v[i] = 0; } use(v);",
    "int v[8][8]; for (int i = 0; i < 8; i++) for (int j = 0; j < 8; j++) v[i][i] = 0; use(v);",
    'int v; asm("add.u32 %0, %0, 1;" : "+r"(v)); use(v);',
    "int v; do { if (n) break; v = 1; } while (n); use(v);",
    "Fragment v; wmma::mma_sync(v, a, b, v);",
    "int v; Scan(t).ExclusiveSum(v, v);",
    "auto f = [&] { int v; return v; };",
    "int v;\r\n\t/* v = 1; */ use(v);",
]
PLAINLY_SET = [
    "int v = 0; use(v);",
    "int v{}; use(v);",
    "int v;",
    "int v; v = 1; use(v);",
    "int v; w = v = 1; use(v);",
    "int v; for (v = 0; v < 3; v++) use(v);",
    "int v; if (n) v = 1; else if (m) { v = 2; } else v = 3; use(v);",
    "int v; while (more()) { v = 1; use(v); }",
    "int v[N][8];\n#pragma unroll\nfor (int i = 0; i < N; ++i) for (int j = 0; j < 8; j++) v[i][j] = 0; use(v);",
    "Fragment v[2]; for (int i = 0; i < 2; i++) wmma::fill_fragment(v[i], 0); use(v);",
    "int v[4]; Load(storage).Load(x, v); use(v);",
    "float v; sincosf(x, &v, &w); use(v);",
    'int v; asm volatile("mov.u32 %0, %%clock;" : "=r"(v)); use(v);',
    "Pair v; memcpy(&v, words, sizeof(Pair)); use(v);",
    "int v; do { v = next(); } while (v); use(v);",
    "__shared__ int v[8]; use(v);",
    "extern __shared__ int v[]; use(v);",
    "static int v; use(v);",
    "int v(int); use(v);",
]


def names(body):
    return [local.name for local in unset_locals(f"int outer;\n__global__ void k(int n) {{ {body} }}")]


@pytest.mark.parametrize("body", MAY_BE_READ)
def test_a_variable_that_may_be_read_first_is_found(body):
    assert names(body) == ["v"]


@pytest.mark.parametrize("body", PLAINLY_SET)
def test_one_that_is_plainly_set_is_not(body):
    assert names(body) == []


def test_damaged_text_gives_only_names_that_it_holds():
    rng = random.Random(3)
    pieces = [piece for body in (*MAY_BE_READ, *PLAINLY_SET) for piece in body.split(" ")]
    for _ in range(400):
        words = rng.choice([*MAY_BE_READ, *PLAINLY_SET]).split(" ")
        words[rng.randrange(len(words))] = " ".join(rng.choices(pieces, k=rng.randrange(3)))
        assert all(name in " ".join(words) for name in names(" ".join(words)))
