import copy

import rtcx_lab as rtcx

SOURCE = "__device__ int more; __global__ void k(int* x) { *x = 7 + more; }"


def test_what_holds_a_build_can_be_copied():
    fragment = rtcx.compile(SOURCE)
    held = [fragment, rtcx.link([fragment]), fragment.k]
    assert all(one is other is copy.copy(one) for one, other in zip(held, copy.deepcopy(held), strict=True))


def test_the_copy_of_a_live_object_follows_edits(notebook):
    notebook.run(f"%%cuda_fragment live\n{SOURCE}")
    kept = copy.deepcopy(notebook["live"])
    notebook.run(f"%%cuda_fragment live\n{SOURCE.replace('7', '8')}")
    assert "8" in kept.source
