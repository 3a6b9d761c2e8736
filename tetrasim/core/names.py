"""Looking things up by the names that users type."""

import importlib
from collections.abc import Iterable
from typing import Any

from tetrasim.core.errors import ChannelError


def choose(name: object, known: Iterable[str], what: str) -> str:
    """The known name that `name` means, whatever its letter case, and with ``_`` for ``-``."""
    by_spelling = {option.lower().replace("_", "-"): option for option in known}
    try:
        return by_spelling[str(name).strip().lower().replace("_", "-")]
    except KeyError:
        options = ", ".join(by_spelling.values())
        raise ChannelError(f"unknown {what} {name!r}; choose from {options}") from None


def load_object(target: str) -> Any:
    """Import ``"module:name"`` from this package, so that a table costs nothing until used."""
    module, name = target.split(":")
    return getattr(importlib.import_module(f"tetrasim.{module}"), name)
