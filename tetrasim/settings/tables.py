"""From the tables of a TOML file to checked, typed settings."""

import itertools
import re
import tomllib
from collections.abc import Container
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import msgspec

from tetrasim.errors import FormatError, SettingError
from tetrasim.storage.text import read_text

T = TypeVar("T")
_MAX_TOML_BYTES = 16 << 20


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table with fixed fields."""

    def _set(self, name: str, value: Any) -> None:
        """Tidy a field, in `__post_init__`."""
        msgspec.structs.force_setattr(self, name, value)

    def _exactly_one(self, *names: str) -> None:
        if sum(getattr(self, name) is not None for name in names) != 1:
            raise SettingError(f"give exactly one of {', '.join(names)}")

    def _rising(self, name: str) -> None:
        if any(a[0] >= b[0] for a, b in itertools.pairwise(getattr(self, name) or ())):
            raise SettingError(f"{name}: the first numbers of the pairs must rise")


class NameOrPath(str):
    """A field that holds one of `names`, or else a path."""

    names: ClassVar[tuple[str, ...]] = ()


class Given(str):
    """Text from an override, where a path starts at the override's folder and not at the file's."""

    folder: Path


def given(tree: Any, folder: Path) -> Any:
    """Mark all text in a tree as `Given` in a folder."""
    if isinstance(tree, dict):
        # msgspec tells a union's members by a `type` that is exactly a str.
        return {name: v if name == "type" else given(v, folder) for name, v in tree.items()}
    if isinstance(tree, list | tuple):
        return [given(value, folder) for value in tree]
    if not isinstance(tree, str | Path):
        return tree.tolist() if hasattr(tree, "tolist") else tree  # NumPy's numbers
    text = Given(tree)
    text.folder = getattr(tree, "folder", folder)
    return text


def convert(table: Any, kind: type[T], folder: Path) -> T:
    """Check a table against a type. Paths in it are relative to `folder`."""

    def locate(field_kind: Any, text: Any) -> Any:
        if not isinstance(text, str) or "\0" in text:
            raise TypeError(f"Expected a path, got {text!r}")
        if text.lower() in getattr(field_kind, "names", ()):
            return field_kind(text.lower())
        return field_kind(getattr(text, "folder", folder) / Path(text).expanduser())

    try:
        return msgspec.convert(table, kind, dec_hook=locate)
    except (msgspec.ValidationError, RuntimeError) as error:  # the latter for ~nobody/file
        problem, _, place = str(error).partition(" - at `$.")
        if unknown := re.fullmatch("Object contains unknown field `(.*)`", problem, re.DOTALL):
            known = ", ".join(getattr(kind, "__struct_fields__", ()))
            fields = "" if place else f"; the fields are {known}"
            problem = f"unknown field {unknown[1]!r}{fields}"
        problem = problem.replace("Object missing required", "missing").replace("`", "")
        raise SettingError(f"{place[:-1]}: {problem}" if place else problem) from None


def read_toml(path: Path, names: Container[str] = ()) -> dict[str, Any]:
    """Read a TOML file. The letter case of its keys matters only in tables of the user's `names`."""
    try:
        return _lower_keys(tomllib.loads(read_text(path, _MAX_TOML_BYTES)), names)
    except FormatError:
        raise
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path}: not valid TOML: {error}") from None


def _lower_keys(tree: Any, names: Container[str], keep: bool = False) -> Any:
    if isinstance(tree, list):
        return [_lower_keys(value, names) for value in tree]
    if not isinstance(tree, dict):
        return tree
    lowered = {
        key if keep else key.lower(): _lower_keys(value, names, key.lower() in names)
        for key, value in tree.items()
    }
    if len(lowered) < len(tree):
        raise ValueError(f"a key is given twice among {', '.join(tree)}")
    return lowered
