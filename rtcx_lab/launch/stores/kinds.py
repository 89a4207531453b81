"""How sure it is that code stores through a pointer."""

from __future__ import annotations

from enum import IntEnum


class Store(IntEnum):
    NEVER = 0
    POSSIBLE = 1
    VISIBLE = 2
    """Some store's address is that pointer plus an offset."""

    def counts(self, is_const: bool) -> bool:
        """Tells whether to treat the pointer as written. Where the code leaves doubt, `const` decides."""
        return self is Store.VISIBLE or (self is Store.POSSIBLE and not is_const)
