"""The token that tells a kept launcher that it is out of date."""

from __future__ import annotations

import weakref

from rtcx_lab.util.settings import settings

_tokens: weakref.WeakValueDictionary[int, Token] = weakref.WeakValueDictionary()


class Token(list[bool]):
    """False until it is retired. It is a list, so that a launch can test it without calling Python code."""

    def __init__(self) -> None:
        _tokens[id(self)] = self

    def retire(self) -> None:
        self.append(True)

    def renewed(self) -> Token:
        """Returns this token, or a new one if it has been retired."""
        return Token() if self else self


def retire_all() -> None:
    for reference in _tokens.valuerefs():
        if (token := reference()) is not None:
            token.retire()


settings.observe(lambda _: retire_all(), ["device", "guard"])
