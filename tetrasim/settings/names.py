"""Looking things up by the names that users type."""

import functools
import importlib
from collections.abc import Collection, Mapping
from typing import Any, TypeVar, cast

from tetrasim.errors import NotInstalledError, SettingError

T = TypeVar("T")
_packages: dict[type, str] = {}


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


@functools.cache
def load_object(target: str) -> Any:
    """Import ``"module:name"`` from this package, so that a table costs nothing until used."""
    module, name = target.split(":")
    return getattr(importlib.import_module(f"tetrasim.{module}"), name)


@functools.cache
def plugins(group: str) -> dict[str, list[Any]]:
    """The entry points of installed packages, by name. Finding them takes a while."""
    from importlib.metadata import entry_points

    found: dict[str, list[Any]] = {}
    for entry in entry_points(group=group):
        found.setdefault(plain(entry.name), []).append(entry)
    return found


@functools.cache
def _load_plugin(group: str, name: str, base: type) -> Any:
    entry, *rivals = plugins(group)[name]
    if rivals:
        packages = " and ".join(sorted(each.dist.name for each in (entry, *rivals)))
        raise NotInstalledError(f"{packages} each offer {name}; uninstall all but one")
    try:
        kind = entry.load()
    except Exception as error:  # another package's code can raise anything
        raise NotInstalledError(f"{name} of {entry.dist.name} does not load: {error!r}") from error
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise NotInstalledError(f"{name} of {entry.dist.name} is not a tetrasim.{base.__name__}")
    _packages[kind] = f"{entry.dist.name} {entry.dist.version}"
    return kind


def find_class(
    name: object, own: Mapping[str, str], group: str, base: type[T], what: str
) -> tuple[str, type[T]]:
    """The registered name and the class: one of our `own`, or else from an entry point."""
    if (known := plain(name)) in own:
        return known, load_object(own[known])
    known = choose(name, [*own, *plugins(group)], what)
    return known, _load_plugin(group, known, cast(type, base))


def package_of(kind: type) -> str:
    """The name and version of the package that a class came from, or nothing for our own."""
    return _packages.get(kind, "")
