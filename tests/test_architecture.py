"""Imports point one way."""

import ast
import re
from pathlib import Path

import pytest

import rtcx_lab

PACKAGE = Path(__file__).parent.parent / "rtcx_lab"
RANKS = {"engine": 1, "analysis": 2, "runtime": 3, "simulator": 3, "top": 4, "notebook": 5, "algorithms": 5}
OPEN_TO_ALL = ("rtcx_lab.errors", "rtcx_lab._settings", "rtcx_lab._tracing")
# Display methods and the extension hooks are the one way up.
WAYS_UP = re.compile(r"_repr_\w+_|inspect|(un)?load_ipython_extension|_load_jupyter_server_extension")
FOR_THE_NOTEBOOK = ("IPython", "anywidget", "ipywidgets")


def layer(parts):
    return parts[0] if parts and parts[0] in RANKS else "top"


def imports(node, function=""):
    """Each imported name, with the function that imports it."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, function) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((f"{node.module}.{alias.name}", function) for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child, node.name if isinstance(node, ast.FunctionDef) else function)


def imports_of(name):
    files = [path for path in PACKAGE.rglob("*.py") if layer(path.relative_to(PACKAGE).parts) == name]
    assert files
    return [(path, *found) for path in files for found in imports(ast.parse(path.read_text(encoding="utf-8")))]


@pytest.mark.parametrize("name", RANKS)
def test_a_layer_imports_only_those_below_it(name):
    wrong = []
    for path, imported, function in imports_of(name):
        root, *rest = imported.split(".")
        is_upward = root == "rtcx_lab" and layer(rest) != name and RANKS[layer(rest)] >= RANKS[name]
        is_allowed = imported.startswith(OPEN_TO_ALL) or (layer(rest) == "notebook" and WAYS_UP.fullmatch(function))
        is_barred = (root in FOR_THE_NOTEBOOK and name != "notebook") or (root == "cupy" and RANKS[name] < 3)
        if (is_upward and not is_allowed) or is_barred:
            wrong.append(f"{path.name}: {imported}")
    assert wrong == []


def test_algorithms_use_only_the_public_interface():
    public = {"rtcx_lab", *(f"rtcx_lab.{name}" for name in rtcx_lab.__all__)}
    used = {imported for _, imported, _ in imports_of("algorithms") if imported.startswith("rtcx_lab")}
    assert {
        name for name in used - public if not name.startswith(("rtcx_lab.algorithms.", "rtcx_lab.errors."))
    } == set()
