"""Pygments lexers for CUDA's two assembly languages."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pygments.lexer import RegexLexer, bygroups, inherit
from pygments.lexers.ptx import PtxLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

_groups: Callable[..., Any] = bygroups  # which has no annotations


class SassLexer(RegexLexer):
    """NVIDIA's machine code, as nvdisasm and cuobjdump print it. The alias `sass` is the style sheet language's."""

    name = "CUDA SASS"
    aliases = ["cuda-sass"]  # noqa: RUF012
    mimetypes = ["text/x-cuda-sass"]  # noqa: RUF012
    tokens = {  # noqa: RUF012
        "root": [
            (r"\s+", Whitespace),
            (r"//.*", Comment.Single),
            (r"/\*.*?\*/", Comment.Multiline),
            (r"[\w.$#]+:", Name.Label),
            (r"@!?\w+#?", Name.Decorator),
            (r"([A-Z][A-Z0-9_]*)((?:\.\w+)*)(?![\w$])", _groups(Keyword, Keyword.Type), "operands"),
            (r"\.\w+", Keyword.Pseudo, "operands"),
            (r"[{}]", Punctuation),
            (r"\S+", Name, "operands"),
        ],
        "operands": [
            (r"\n", Whitespace, "#pop"),
            (r"[^\S\n]+", Whitespace),
            (r"//.*", Comment.Single),
            (r"/\*.*?\*/", Comment.Multiline),
            (r'"[^"\n]*"', String),
            (r"(?:U?RZ|U?PT|SRZ|SR_[\w.]+|PR)\b", Name.Builtin),
            (r"(?:U?[RP]|S?B)(?:\d+\b|#)", Name.Variable),
            (r"0x[0-9a-fA-F]+", Number.Hex),
            (r"\d+(?:\.\d+)?(?:e[-+]?\d+)?\b|(?:INF|[QS]NAN)\b", Number),
            (r"(?:cx?|g?desc|tmem)(?=\[)", Name.Builtin),
            (r"\.L_[\w#]+", Name.Label),
            (r"\.\w+", Keyword.Type),
            (r"[\w$][\w$.#]*", Name),
            (r"[-+~!|*]", Operator),
            (r".", Punctuation),
        ],
    }


class PtxListingLexer(PtxLexer):
    """Pygments' own takes `st` out of a name such as `stamp`, and most modifiers for variables."""

    aliases = []  # noqa: RUF012
    tokens = {  # noqa: RUF012
        "root": [
            (
                r"^([ \t]*)(@!?%?[\w#]+[ \t]+)?([a-z]\w*)((?:\.[\w:]+)*)(?=[\s;])",
                _groups(Whitespace, Name.Decorator, Keyword, Keyword.Type),
            ),
            (r"\n|[ \t]+", Whitespace),
            (r"%(?:n?(?:tid|ctaid|clusterid|smid|warpid)|laneid|lanemask|clock|envreg)[\w.]*", Name.Builtin),
            (r"%[\w#]+", Name.Variable),
            (r"\$[\w#]+:?", Name.Label),
            (r"0[fdFDxX][0-9a-fA-F]+U?|\d+(?:\.\d+)?", Number),
            (r"\.[\w:]+", Keyword.Pseudo),
            (r"[A-Za-z_][\w$]*", Name),
            (r"[,;|@\[\]]", Punctuation),
            inherit,
        ]
    }
