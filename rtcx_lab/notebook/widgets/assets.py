"""The widgets' JavaScript and CSS, from `static/`."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

_FOLDER = Path(__file__).parent / "static"
_IMPORT = re.compile(r'^import\s*\{([^}]*)\}\s*from\s*["\'](\.[^"\']*)["\'];?$', re.MULTILINE)
_STYLE_IMPORT = re.compile(r'^@import "(\.[^"]*)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:async function|function\*?|const|class) ([\w$]+))", re.MULTILINE)


@cache
def script(entry: str) -> str:
    """One ES module, made of `entry` and all that it imports: a widget cannot fetch files.

    Modules may use `import { a, b as c } from "./x.js"` and `export` before a declaration. Each keeps its own scope.
    """
    names: dict[Path, str] = {}
    parts: list[str] = []

    def linked(path: Path) -> str:
        return _IMPORT.sub(
            lambda found: f"const {{{found[1].replace(' as ', ': ')}}} = {module((path.parent / found[2]).resolve())};",
            path.read_text(encoding="utf-8"),
        )

    def module(path: Path) -> str:
        if path not in names:
            names[path] = f"module{len(names)}"
            text = linked(path)
            exported = ", ".join(_EXPORT.findall(text))
            parts.append(f"const {names[path]} = (() => {{\n{_EXPORT.sub('', text)}\nreturn {{ {exported} }};\n}})();")
        return names[path]

    main = linked(_FOLDER / entry)
    return "\n".join([*parts, main])


@cache
def styles(*names: str) -> str:
    """One style sheet. Each `@import "./x.css";` is replaced by its file."""

    def joined(name: str) -> str:
        return _STYLE_IMPORT.sub(lambda found: joined(str(Path(name).parent / found[1])), static_text(name))

    return "\n".join(map(joined, names))


def static_text(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")
