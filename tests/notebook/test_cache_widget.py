import pytest

import rtcx_lab as rtcx
from rtcx_lab.notebook.session.workspace import workspace_of
from rtcx_lab.notebook.widgets.cache_widget import CacheWidget

CELL = "%%cuda_fragment {0}\n__device__ int {0}() {{ return 1; }}"


@pytest.fixture
def widget(notebook, tmp_path, monkeypatch):
    monkeypatch.setattr(rtcx.settings, "cache_dir", str(tmp_path / "cache"))
    for name in "ab":
        notebook.run(CELL.format(name))
    widget = CacheWidget(workspace_of(notebook.shell))
    yield widget
    widget.close()


def press(widget, action, **details):
    widget.act({"do": action, **details})
    return [entry["name"] for entry in widget.contents["entries"]]


def test_counters_follow_each_cell_and_entries_wait_to_be_asked_for(notebook, widget):
    notebook.run(CELL.format("a"))
    assert widget.counters["fragments"]["memory_hits"] == 1 and widget.outdated and widget.contents["saved"] == 0
    assert press(widget, "refresh") == ["a", "b"] and widget.contents["saved"] > 0 and not widget.outdated


def test_sizes_stand_against_their_limits(widget):
    entries, disk, memory = widget.contents["meters"]
    assert (entries["text"], disk["limit"]) == ("2 of 16,384", 2**31) and disk["text"].endswith(" of 2.0 GiB")
    assert disk["used"] > memory["used"] == sum(entry["size"] for entry in widget.contents["entries"])


def test_the_buttons(notebook, widget):
    keys = {entry["name"]: entry["key"] for entry in widget.contents["entries"]}
    assert press(widget, "evict", keys=[keys["a"], "../usage"]) == ["b"] and widget.notice == "Evicted 1 entry."
    assert "evicted" in notebook.run(CELL.format("a"))
    rtcx.cache.clear(disk=False)
    assert press(widget, "preload") and widget.notice == "Read 2 entries into memory."
    assert press(widget, "clear") == [] and widget.notice.startswith("Cleared 2 entries")


def test_the_static_form_names_no_folder_and_keeps_names_as_text(notebook, widget, tmp_path):
    rtcx.compile("", name="<script>")
    press(widget, "refresh")
    shown = widget._repr_mimebundle_()["text/html"]
    assert "&lt;script&gt;" in shown and "<script" not in shown and str(tmp_path) not in shown


def test_a_clear_by_another_process_shows(widget, tmp_path):
    rtcx.Cache(tmp_path / "cache").clear()
    assert press(widget, "reread") == ["b", "a"] and not any(entry["on_disk"] for entry in widget.contents["entries"])
    assert [meter["used"] for meter in widget.contents["meters"][:2]] == [0, 0]
    assert "2 entries are no longer on disk" in widget.as_html()


def test_the_static_form_is_the_last_state(widget, tmp_path):
    widget.listing = {"filter": "", "sort": "name", "descending": False}
    assert widget.as_html().index(">a<") < widget.as_html().index(">b<")
    widget.listing = {**widget.listing, "filter": " B"}
    assert ">a<" not in widget.as_html() and "1 of 2 entries" in widget.as_html()
    press(widget, "clear")
    assert "Cleared 2 entries." in widget.as_html() and "is empty" in widget.as_html()
    assert str(tmp_path) not in widget.as_html()
