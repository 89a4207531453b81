"""Keeps Interrupt working while a cell reads a kernel's results.

CuPy waits for the GPU inside the driver, where no signal reaches Python. So each statement that is
about to read from the GPU gets, in front of it, the same wait in a form that can be interrupted.
"""

from __future__ import annotations

import ast
import sys
from typing import Any

from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.streams import stream_handle
from rtcx_lab.notebook.hooks.gpu_watch import show_device_output

_READING_METHODS = {"get", "item", "tolist", "asnumpy", "synchronize", "deviceSynchronize"}
_READING_FUNCTIONS = {"print", "display", "float", "int", "bool"}
_WAIT = f"__import__('sys').modules[{__name__!r}].before_reading(globals(), {{names!r}})"


class WaitBeforeReading(ast.NodeTransformer):
    def __init__(self) -> None:
        self.armed = False
        """Set for a cell's own code. What `%timeit` and `%time` run is left as it is."""
        self._shown: ast.stmt | None = None

    def visit_Module(self, module: ast.Module) -> ast.AST:
        armed, self.armed = self.armed, False
        if not armed or not module.body:
            return module
        self._shown = module.body[-1]
        return self.generic_visit(module)

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            return node
        if not isinstance(node, ast.Expr | ast.Assign | ast.AugAssign | ast.Assert):
            return super().visit(node)
        parts = list(ast.walk(node))
        is_shown = node is self._shown and isinstance(node, ast.Expr) and not isinstance(node.value, ast.Call)
        names = tuple(sorted({part.id for part in parts if isinstance(part, ast.Name)}))
        if not names or not (is_shown or isinstance(node, ast.Assert) or any(map(_reads, parts))):
            return node
        wait = ast.parse(_WAIT.format(names=names)).body[0]
        for part in ast.walk(wait):
            ast.copy_location(part, node)
        return [wait, node]


def before_reading(variables: dict[str, Any], names: tuple[str, ...]) -> None:
    if not faults.launched or faults.capture_in_progress():
        return
    cupy = sys.modules["cupy"]
    values = [variables.get(name) for name in names]
    streams = [value for value in values if isinstance(value, cupy.cuda.Stream)]
    if any(isinstance(value, cupy.cuda.Event) for value in values):
        return
    if streams or any(value is cupy or isinstance(value, cupy.ndarray) for value in values):
        faults.wait_for_stream(stream_handle("", streams[0] if streams else None))
        show_device_output()


def _reads(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    if isinstance(node.func, ast.Attribute):
        # With `blocking=False`, CuPy's `get` does not wait either.
        return node.func.attr in _READING_METHODS and not node.keywords
    return isinstance(node.func, ast.Name) and node.func.id in _READING_FUNCTIONS
