"""Answers Tab and Shift-Tab in the magics, and keeps IPython's own answers from building anything.

IPython's matchers only add to Python's names, and before 8.6 they see one line of the cell. So the completer's entry
point is wrapped instead, which serves every version and front end alike.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from IPython.core.completer import Completion
from IPython.core.oinspect import object_info

from rtcx_lab.notebook.completion.request import Choices, body_at
from rtcx_lab.notebook.session.workspace import Workspace
from rtcx_lab.util.build_ban import builds_banned


@contextmanager
def install(shell: Any, workspace: Workspace) -> Iterator[None]:
    def completions(ipythons: Callable[..., Any], cell: str, cursor: int) -> Iterator[Completion]:
        if (choices := _choices(cell, cursor, workspace, shell.user_ns)) is None:
            yield from _without_builds(lambda: list(ipythons(cell, cursor)))
        else:
            for text, kind, signature in choices.found:
                yield Completion(choices.start, cursor, text, type=kind, signature=signature)

    def do_inspect(ipythons: Callable[..., Any], cell: str, cursor: int, *args: Any, **options: Any) -> Any:
        if (found := _description(cell, cursor, workspace, shell.user_ns)) is None:
            return _without_builds(ipythons, cell, cursor, *args, **options)
        definition, text = "\n".join(found[0]), found[1]
        data: dict[str, Any] = {"text/plain": f"{definition}\n\n{text}".strip()}
        if type(shell.kernel).__module__.startswith("google.colab"):  # its editor reads only this form
            data["application/json"] = object_info(name="", found=True, definition=definition, docstring=text)
        return {"status": "ok", "found": bool(definition), "data": data if definition else {}, "metadata": {}}

    wrappers: list[tuple[Any, str, Callable[..., Any]]] = [
        (shell.Completer, "completions", completions),
        (shell.Completer, "complete", _without_builds),
        (shell, "object_inspect", _without_builds),  # Colab calls it for each completion
    ]
    if hasattr(shell, "kernel"):
        wrappers.append((shell.kernel, "do_inspect", do_inspect))
    with ExitStack() as undo:
        for owner, name, wrapper in wrappers:
            undo.callback(setattr, owner, name, original := getattr(owner, name))
            setattr(owner, name, functools.wraps(original)(functools.partial(wrapper, original)))
        yield


def _without_builds(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    with builds_banned():
        return function(*args, **options)


# These import what they need when they are first called, which keeps `%load_ext` quick.
def _choices(cell: str, cursor: int, workspace: Workspace, variables: dict[str, Any]) -> Choices | None:
    from rtcx_lab.notebook.completion import cuda_cell, magic_lines

    line = cell[:cursor].rpartition("\n")[2]
    if (body := body_at(cell, cursor)) is None:
        return magic_lines.complete_line(line, cursor, workspace, variables)
    if body.magic == "link":
        return magic_lines.complete_inputs(line, cursor, workspace, variables)
    return cuda_cell.complete(body, cursor, workspace)


def _description(
    cell: str, cursor: int, workspace: Workspace, variables: dict[str, Any]
) -> tuple[list[str], str] | None:
    """Return signatures and a comment, or None where the answer is IPython's."""
    from rtcx_lab.notebook.completion import cuda_cell, launches, signatures

    if (body := body_at(cell, cursor)) is None or body.magic == "link":
        found = _without_builds(launches.launch_signatures, cell, cursor, variables)
        return (found, "Launch it as kernel[grid, block](arguments).") if found else None
    names = cuda_cell.declarations(body, cursor, workspace)
    return signatures.describe(names)
