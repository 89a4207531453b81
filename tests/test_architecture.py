"""Imports point one way."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "rtcx_lab"
RANKS = {"engine": 1, "analysis": 2, "runtime": 3, "simulator": 3, "top": 4, "notebook": 5}
OPEN_TO_ALL = ("rtcx_lab.errors", "rtcx_lab._settings")


def layer(parts):
    return parts[0] if parts and parts[0] in RANKS else "top"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("name", RANKS)
def test_a_layer_imports_only_those_below_it(name):
    files = [path for path in PACKAGE.rglob("*.py") if layer(path.relative_to(PACKAGE).parts) == name]
    wrong = []
    for path, imported in [(file, target) for file in files for target in imports(file)]:
        root, *rest = imported.split(".")
        is_upward = root == "rtcx_lab" and layer(rest) != name and RANKS[layer(rest)] >= RANKS[name]
        is_barred = (root == "IPython" and name != "notebook") or (root == "cupy" and RANKS[name] < 3)
        # The extension hook is the one way up.
        if (is_upward and not imported.startswith(OPEN_TO_ALL) and path != PACKAGE / "__init__.py") or is_barred:
            wrong.append(f"{path.name}: {imported}")
    assert files and wrong == []
