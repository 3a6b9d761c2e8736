"""Looking things up by the names that users type."""

import importlib
from collections.abc import Collection
from typing import Any

from tetrasim.errors import SettingError


def plain(name: object) -> str:
    """A name without the differences that do not matter: letter case, and ``_`` for ``-``."""
    return str(name).strip().lower().replace("_", "-")


def choose(name: object, known: Collection[str], what: str) -> str:
    """The known name that `name` means."""
    if isinstance(name, str) and name in known:
        return name
    by_spelling = {plain(option): option for option in known}
    try:
        return by_spelling[plain(name)]
    except KeyError:
        options = ", ".join(by_spelling.values())
        raise SettingError(f"unknown {what} {name!r}; choose from {options}") from None


def load_object(target: str) -> Any:
    """Import ``"module:name"`` from this package, so that a table costs nothing until used."""
    module, name = target.split(":")
    return getattr(importlib.import_module(f"tetrasim.{module}"), name)
