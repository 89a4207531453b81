import rtcx_lab as rtcx


def test_the_cache_is_shown_and_cleared(command, tmp_path):
    assert "0 fragments, 0 libraries, 0 B on disk" in command("cache").out
    for _ in range(3):
        rtcx.compile("__global__ void k() {}", name="thrice", arch=90)
    shown = command("cache").out
    name, kind, target, _, _, hits, *_ = shown.splitlines()[-1].split()
    assert (name, kind, target, hits) == ("thrice", "fragment", "sm_90", "2")
    assert command("cache", "clear").out == f"Cleared 1 entry from {tmp_path / 'cache'}.\n"
    assert "0 fragments, 0 libraries, 0 B on disk" in command("cache").out
