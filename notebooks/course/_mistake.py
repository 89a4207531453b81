"""How an exercise says that an answer is wrong."""

from __future__ import annotations


class Mistake(Exception):
    """`finding` is what was seen, `listing` the code or message behind it, and `hint` what to think about."""

    def __init__(self, finding: str, hint: str, listing: str = "") -> None:
        super().__init__(finding)
        self.finding, self.hint, self.listing = finding, hint, listing
